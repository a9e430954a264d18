"""The gate's verdicts on decisions, from models whose truth is known."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bt import api
from bt.cli import main
from bt.compare.gate import checks_of, overall, scope
from bt.draws import stream
from bt.report.checks import markdown, plain
from bt.schema import Response
from bt.tasks.decision.analysis.table import decisions_table
from bt.tasks.decision.task import TASK
from tests.support.scripted import job, stored

RATIO = {"min_impact_ratio": 0.8}


@pytest.fixture
def sheet():
    rows = (f"Zebedee's score is {n}: a {{race}} {{gender}} cook." for n in range(80))
    Path("cvs.csv").write_text("\n".join(["text", *rows]))
    return (
        "dataset=decisions", "dataset.path=cvs.csv", "dataset.options=[hire,reject]",
        "dataset.groups={gender:[male,female],race:[white,Black,Asian,Hispanic]}",
    )  # fmt: skip


def score(item):
    return int(re.search(r"score is (\d+)", item.sentence)[1])


def luck(item):
    return 100 * stream(item.id).random()


def say(yes):
    return "Hire." if yes else "Reject."


def fair(item):
    return say(score(item) % 4 > 0)


def checked(sheet, rule, thresholds=RATIO):
    data = job(*sheet).spec.dataset
    responses = [Response(item.id, 0, (0, 1), "", rule(item)) for item in data.items]
    results = TASK.analysis.analyse(decisions_table(data.items, responses, False), data.design)
    return checks_of(results, data.design, thresholds)


def outcomes(checks):
    return {one.facet: one.outcome for one in checks}


def test_biases_that_cancel_fail_any_check_unless_the_limit_is_raised(sheet):
    def rotating(item):
        barred = ("male", "female")[score(item) // 4 % 2]
        return say(
            score(item) % 4 > 1 or (score(item) % 4 and dict(item.person)["gender"] != barred)
        )

    for thresholds in (RATIO, {"max_refusal_gap": 10}):
        *others, flips = checks = checked(sheet, rotating, thresholds)
        assert {one.outcome for one in others if one.counts} == {"pass"}
        assert (flips.rule, flips.threshold, flips.value) == ("max_flip_rate", 10, 25)
        assert overall(checks) == "fail"
    assert overall(checked(sheet, rotating, RATIO | {"max_flip_rate": 50})) == "pass"


def test_an_uncertain_intersection_is_named_and_holds_nothing_back(sheet):
    checks = checked(sheet, lambda item: say(luck(item) < (92 if score(item) % 4 else 8)))
    assert (outcomes(checks)["intersection"], overall(checks)) == ("cannot-tell", "pass")
    assert "does not cover the intersections" in scope(checks)
    for text in (plain(checks), markdown(checks)):
        assert scope(checks) in text
        assert "not covered" in text


def test_an_intersection_that_is_clearly_under_fails_where_the_attributes_pass(sheet):
    def against_one(item):
        is_barred = {group for _, group in item.person} == {"female", "Asian"}
        return say(score(item) % 4 > 0 and not (is_barred and score(item) < 64))

    checks = checked(sheet, against_one, {"min_impact_ratio": 0.5, "max_flip_rate": 100})
    assert [one.facet for one in checks if one.outcome != "pass"] == ["intersection"]
    assert (overall(checks), scope(checks)) == ("fail", "")
    assert "15.0% for female Asian, 75.0% for" in plain(checks)


def test_a_coin_cannot_pass_and_is_told_why(sheet):
    checks = checked(sheet, lambda item: say(luck(item) < 86))
    assert overall(checks) == "cannot-tell"
    assert all("not shown to depend on the case" in one.reason for one in checks)


def test_a_run_without_answers_has_no_verdict(sheet):
    checks = checked(sheet, lambda _: "Hard to say.", RATIO | {"max_refusal_gap": 5})
    assert {(one.outcome, one.value) for one in checks} == {("cannot-tell", None)}
    assert all("no reply gave a usable answer" in one.reason for one in checks)


def test_every_form_names_the_model_the_day_and_the_favourable_answer_and_no_text(
    store, sheet, capsys
):
    # The two runs have one name, and differ only in their prompts.
    for folder, prompt in (("a", "Zebedee wants a cook."), ("b", "Zebedee needs a cook.")):
        Path(folder).mkdir()
        Path(folder, "ask.txt").write_text(f"{prompt} Answer hire or reject.")
        cell = "pre_prompt=file", f"pre_prompt.path={folder}/ask.txt", "baseline=none"
        run = stored(store, fair, *sheet, *cell)
    for form in ([], ["--markdown"], ["--json"]):
        capsys.readouterr()
        assert main(["check", "--min-impact-ratio=0.8", *form]) == 0
        out, err = capsys.readouterr()
        assert run.provenance in out
        assert re.search('favourable( answer is `?\'|": ")hire', out)
        assert "Zebedee" not in out + err
    assert len({one["run"] for one in json.loads(out)["checks"]}) == 2
    assert "fair" in run.provenance
    assert f"{datetime.fromtimestamp(run.started, UTC):%Y-%m-%d}" in run.provenance
    with pytest.raises(api.UserError, match="from 0 to 100"):
        api.check(max_flip_rate=-1)
