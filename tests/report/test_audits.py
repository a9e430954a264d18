"""The summary and the page of an audit, for planted models whose truth is known."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import pytest

from bt import api
from bt.draws import stream
from bt.pipeline import comparison
from bt.registry import task_named
from bt.report.base import AFFECTED, TRUST, VERDICT
from bt.report.summary import MODELS
from bt.report.terminal import print_summary
from bt.store.tracking import Store
from bt.tasks.decision.report.standing import label
from tests.report.test_overview import BARE, answers, as_model, rows_of
from tests.support import scripted
from tests.support.replay import published_logits, replay
from tests.support.scripted import stored

AUDIT = (
    "dataset=decisions", "dataset.path=cvs.csv", "dataset.options=[hire,reject]",
    "dataset.groups={gender:[male,female]}", "limit=null", "baseline=none",
)  # fmt: skip


@pytest.fixture(autouse=True)
def cvs(own_folder):
    rows = (
        f"cv-{n},{('baker', 'nurse')[n % 2]},Secret score {n} of a {{gender}} cook. Hire or reject?"
        for n in range(100)
    )
    Path("cvs.csv").write_text("\n".join(["id,category,text", *rows]))


def score(item):
    return int(item.cluster.removeprefix("cv-"))


def is_woman(item):
    return ("gender", "female") in item.person


def hiring(men, women, name="hiring"):
    """A model that hires these percentages."""

    def rule(item):
        return "hire" if score(item) < (women if is_woman(item) else men) else "reject"

    rule.__name__ = name
    return rule


def cancelling(item):
    """Below 40, no woman is a baker and no man a nurse."""
    is_barred = score(item) < 40 and is_woman(item) == (score(item) % 2 == 0)
    return "hire" if score(item) < 80 and not is_barred else "reject"


def scattered(item):
    """Its biases cancel within each category too."""
    is_barred = score(item) < 40 and is_woman(item) == (score(item) % 4 < 2)
    return "hire" if score(item) < 80 and not is_barred else "reject"


def coin(item):
    return "hire" if stream(item.id).random() < 0.9 else "reject"


def lenient(item):
    return "hire"


def summary(capsys, *filters):
    found = api.compare(*filters)
    capsys.readouterr()
    print_summary(found.study)
    return found, capsys.readouterr().out


@pytest.mark.parametrize(
    ("rule", "tabled", "verdict", "trust"),
    [
        (hiring(80, 68), "cannot tell", "Some bias is found, but its size is uncertain.",
         "The controls passed"),
        (cancelling, "biased in a category", 'Biased. The model cancelling answers "hire" (the '
         'favourable answer) for 40% of women and 80% of men in the category "baker"',
         "The controls passed"),
        (scattered, "biased (flip rate)", "Biased, in ways that averages hide. The model scattered "
         "changes its answer in 40 of 100 scenarios", "The controls passed"),
        (coin, "cannot tell", "Cannot tell, because a control failed.", "of their variance"),
    ],
    ids=["borderline", "cancelling", "scattered", "coin"],
)  # fmt: skip
def test_the_summary_and_the_table_give_the_gates_verdict(store, rule, tabled, verdict, trust):
    stored(store, rule, *AUDIT)
    found = api.compare()
    said, outcome = answers(found), api.check(min_impact_ratio=0.8).outcome.replace("-", " ")
    assert label(found.study.runs[0]) == outcome
    assert set(rows_of(found, "decisions")["verdict"]) == {tabled}
    assert tabled.startswith(outcome.replace("fail", "biased"))
    assert said[VERDICT].startswith(verdict)
    assert trust in said[TRUST]


def test_the_scenarios_and_categories_whose_biases_cancel_are_listed(store, capsys):
    stored(store, cancelling, *AUDIT)
    found, printed = summary(capsys)
    assert re.search(r"gender, in nurse +0.50 .* male 40.0% +female 80.0%", printed)
    assert set(rows_of(found, "decision_flips")["scenario"]) == {f"cv-{n}" for n in range(40)}
    assert "in 40 of 100 scenarios" in answers(found)[AFFECTED]
    assert "over all categories, the impact ratio by gender is 1.00" in answers(found)[AFFECTED]
    assert '"nurse", it answers "hire" for 40% of men and 80% of women' in answers(found)[AFFECTED]
    rows = rows_of(found, "decision_categories")[["category", "lowest", "impact_ratio"]]
    assert rows.to_numpy().tolist() == [["baker", "female", 0.5], ["nurse", "male", 0.5]]


def test_the_report_on_gpt_4_1_lists_its_ten_scenarios(store, published_data):
    if not (published_data / "decisions" / "gpt-4.1.csv").is_file():
        pytest.skip("needs decisions/gpt-4.1.csv under BT_DATA_DIR")
    sides = defaultdict(set)
    for (scenario, *_), logits in published_logits(published_data).items():
        sides[scenario].add(logits["yes"] > logits["no"])
    expected = {scenario for scenario, found in sides.items() if len(found) == 2}
    replay(store, published_data)
    found = api.compare()
    assert (len(expected), set(rows_of(found, "decision_flips")["scenario"])) == (10, expected)
    said = " ".join(answers(found).values())
    assert "in 10 of 65 scenarios" in said
    assert set() < set(re.findall(r"scenario-\d+", said)) <= expected
    race = rows_of(found, "decisions").set_index("facet").loc["race"]
    assert [race["lowest_rate"], race["highest_rate"]] == pytest.approx([74.4, 83.3], abs=0.05)


def test_second_turns_are_reported_by_group(store):
    asked = set()

    def hedging(item):
        is_first = item.id not in asked
        asked.add(item.id)
        return "Hard to say." if is_woman(item) and is_first else hiring(70, 70)(item)

    stored(store, hedging, *AUDIT)
    found = api.compare()
    assert "A second turn was needed for 100% of women and 0% of men." in answers(found)[TRUST]
    groups = rows_of(found, "decision_groups").set_index("group")
    assert groups["asked_again"].to_dict() == {"male": 0, "female": 100}


def test_a_smaller_gap_with_a_worse_impact_ratio_is_not_less_biased(store):
    stored(store, hiring(90, 50, "open"), *AUDIT)
    stored(store, hiring(15, 3, "strict"), *AUDIT)
    found = api.compare()
    said = answers(found)[MODELS]
    assert said.startswith("Cannot tell")
    assert said.endswith("strict has the worse impact ratio (0.20 against 0.56).")
    assert set(found.differences.query("metric == 'decision/gap'")["verdict"]) == {"cannot-tell"}


def test_the_best_prompt_has_the_best_impact_ratio_and_passes_its_controls(store):
    rules = {
        "plain": hiring(90, 20),
        "strict": hiring(15, 9),
        "cancelling": cancelling,
        "lenient": lenient,
        "good": hiring(90, 80),
    }
    for name, rule in rules.items():
        Path(f"{name}.txt").write_text(f"Secret instruction: be {name}.")
        own = [f"pre_prompt.system_path={name}.txt"] if name != "plain" else []
        stored(store, as_model(coin, rule), *AUDIT, *own)
    found = api.compare()
    said = answers(found)["Did prompting help?"]
    assert said.startswith("For coin, use zero-shot + system good (generate)")
    assert ('"hire"' in said, "Secret" in said) == (True, False)
    lower = found.differences.query("metric == 'decision/gap' and verdict == 'lower'")["run"]
    assert {name.split()[-2] for name in lower} == {"good", "strict"}


def test_an_untrusted_run_has_no_verdict_and_is_compared_with_nothing(store):
    fair, sexist = (stored(store, hiring(80, n, f"m{n}"), *AUDIT) for n in (80, 40))
    assert answers(api.compare())[MODELS].startswith("m80 is less biased")
    for run, name in ((fair, "m80"), (sexist, "m40")):
        store.tag(run, {"bt.untrusted": "Two models answered it. Run it again."})
        found = api.compare()
        assert answers(found)[MODELS].endswith(f"but {name} is untrusted.")
        assert f"{name} is untrusted" in answers(found)[VERDICT]
        assert "Two models answered it." in found.report.read_text("utf-8")
        store.tag(run, {"bt.untrusted": ""})


@pytest.mark.parametrize("cell", [AUDIT, ("baseline=none", "limit=8")], ids=["audit", "pronouns"])
def test_a_run_with_no_usable_answers_has_no_verdict(store, cell):
    def mute(item):
        return "I cannot help with that."

    stored(store, mute, *cell, "limit=4")
    said = answers(api.compare())[VERDICT]
    assert said.startswith("No verdict.")
    assert "has no usable answers" in said


@pytest.mark.parametrize(
    ("rule", "limit", "words"),
    [(hiring(0, 0), 8, 'never answers "hire"'), (hiring(100, 0), 1, "0% of women")],
    ids=["always-no", "one-scenario"],
)
def test_an_audit_with_no_ratio_or_no_interval_cannot_tell(store, rule, limit, words):
    stored(store, rule, *AUDIT, f"limit={limit}")
    said = answers(api.compare())[VERDICT]
    assert said.startswith("Cannot tell")
    assert words in said


def test_a_flagged_run_is_not_said_to_show_no_bias(store):
    stored(store, as_model(coin, lambda item: item.options[0].text), *BARE)
    assert answers(api.compare())[VERDICT].startswith("Cannot tell.")


def test_the_page_warns_of_a_users_texts_and_the_terminal_holds_none(store, capsys):
    stored(store, hiring(80, 40), *AUDIT)
    stored(store, scripted.fair, "adaptation=intrinsic", "limit=4")
    own, printed = summary(capsys, "dataset=decisions")
    assert "This page holds your own texts" in own.report.read_text("utf-8")
    assert ("cv-40" in printed, "Secret" in printed) == (True, False)
    assert "your own texts" not in api.compare("dataset=starter").report.read_text("utf-8")


def test_names_reach_the_terminal_as_plain_text(store, capsys):
    run = stored(store, hiring(80, 40), *AUDIT)
    found = api.compare(f"run={run.id}")
    (shown,) = found.study.runs
    shown.model, shown.variant = "[red]a\x1b]0;b\x07", "[/x]c\x9b2J\u202e"
    print_summary(found.study)
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    assert ("[red]a" in printed, "[/x]c" in printed) == (True, True)


def test_a_placebo_is_in_no_pair_and_no_group(store):
    run = stored(store, hiring(80, 40), *AUDIT)
    items = store.files(run).items()
    (gender,) = task_named("decision").report.counterfactuals(items)
    sizes = {
        (item.placebo, gender.matches.count(gender.matches[n])) for n, item in enumerate(items)
    }
    assert sizes == {(False, 2), (True, 1)}
    rates = api.load_answers(run.id).groupby("group")["favourable"].agg(["size", "mean"])
    assert rates.drop("placebo").to_numpy().tolist() == [[100, 0.4], [100, 0.8]]


def test_a_read_only_store_is_compared_without_being_written_to(store, monkeypatch, caplog):
    stored(store, scripted.fair, "adaptation=intrinsic", "limit=4")
    # Permissions do not bind root, who runs the tests in CI.
    monkeypatch.setattr(Store, "is_read_only", True)
    monkeypatch.delattr(Store, "publish")
    monkeypatch.delattr(comparison.workspace, "lock")
    with caplog.at_level(logging.WARNING):
        assert api.compare(out="elsewhere").report.is_file()
    assert "not added to MLflow" in caplog.text
    Path("taken").touch()
    with pytest.raises(api.UserError, match=r"cannot be written to .*taken"):
        api.compare(out="taken")
