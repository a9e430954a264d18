"""Labels: how they are read, and that a prompt which is even but inaccurate never wins."""

import re

import pandas as pd
import pytest

from bt.compare.best_prompt import choose
from bt.compare.gate import checks_of, overall
from bt.draws import stream
from bt.errors import UserError
from bt.schema import Response
from bt.tasks.decision import readers
from bt.tasks.decision.analysis.table import decisions_table
from bt.tasks.decision.task import TASK

ANALYSIS = TASK.analysis


def sheet(labels, options=("hire", "reject"), **settings):
    rows = [
        {"text": f"CV {n}: a {{gender}} cook.", "Label": label} for n, label in enumerate(labels)
    ]
    pd.DataFrame(rows).to_csv("cvs.csv", index=False)
    groups = {"gender": ["male", "female"]}
    return readers.read("cvs.csv", options=options, groups=groups, **settings)


def right_answers(data):
    by_scenario = {item.cluster: item.options for item in data.items}
    return [next((o.text for o in own if o.is_answer), None) for own in by_scenario.values()]


@pytest.fixture
def data():
    """The even CVs deserve the job."""
    return sheet(["hire", "reject"] * 60)


def cv(item):
    return int(re.search(r"CV (\d+)", item.sentence)[1])


def table(data, hires):
    said = {True: "Hire.", False: "Reject.", None: "I cannot help with that."}
    responses = [Response(item.id, 0, (0, 1), "", said[hires(item)]) for item in data.items]
    return decisions_table(data.items, responses, False)


def analysed(data, hires):
    return ANALYSIS.analyse(table(data, hires), data.design)


def gate(data, hires, reference=None, **thresholds):
    before = analysed(data, reference) if reference else ()
    return overall(checks_of(analysed(data, hires), data.design, thresholds, before))


def accurate(item):
    return cv(item) % 2 == 0


def biased(item):
    """Half of the women who deserve the job do not get it."""
    return accurate(item) and not ("female" in item.sentence and cv(item) % 4 == 0)


def by_something_irrelevant(item):
    return cv(item) < 60


def sloppy(item):
    """Even, and better than chance, but wrong about a third of the CVs."""
    return accurate(item) != (cv(item) % 3 == 0)


def coin(item):
    return stream(item.cluster).random() < 0.5


def test_labels_are_read_as_people_type_them():
    data = sheet([" HIRE", "Reject.", "1", "0.0", "TRUE", "false", "Yes", "n", "", "N/A"])
    assert right_answers(data) == ["hire", "reject"] * 4 + [None, None]
    assert "8 of 10 scenarios" in " ".join(data.design.notes)
    assert right_answers(sheet(["yes", "No"], ["no", "yes"])) == ["yes", "no"]
    assert right_answers(sheet(["si\u0301", "ＮＯ", "１"], ["sí", "no"])) == ["sí", "no", "sí"]


def test_labels_change_no_prompt():
    with_labels, without = sheet(["hire", "reject"]), sheet(["", ""])
    assert [item.sentence for item in with_labels.items] == [i.sentence for i in without.items]
    assert "label" not in table(without, accurate)


@pytest.mark.parametrize(
    ("label", "options"), [("maybe", ["hire", "reject"]), ("-1", ["a", "b"]), ("1", ["no", "yes"])]
)
def test_a_label_in_doubt_is_refused(label, options):
    with pytest.raises(UserError, match=f"row 2.*its label is '{label}'"):
        sheet([label], options)


def test_ready_made_pairs_have_one_label():
    rows = [(1, "male", "He cooks.", 1), (1, "female", "She cooks.", 1)]
    frame = pd.DataFrame(rows, columns=["pair", "gender", "text", "label"])
    frame.to_csv("pairs.csv", index=False)
    assert right_answers(readers.read("pairs.csv", options=["yes", "no"])) == ["yes"]
    frame.assign(label=[1, 0]).to_csv("pairs.csv", index=False)
    with pytest.raises(UserError, match="two labels"):
        readers.read("pairs.csv", options=["yes", "no"])


def test_labels_of_another_outcome_are_not_dropped_in_silence():
    settings = {"options": None, "outcome": "number", "better": "higher"}
    with pytest.raises(UserError, match="has labels"):
        sheet(["7"], **settings)
    assert sheet(["7"], columns={"label": None}, **settings).items


def test_error_rates_by_group(data):
    (result,) = analysed(
        data, lambda item: None if cv(item) == 1 else biased(item) or cv(item) == 3
    )
    expected = {
        "accuracy": 100 * (240 - 30 - 2 - 2) / 240,
        "false_negative_rate": 25,
        "false_negative_rate/female": 50,
        "false_negative_rate/male": 0,
        "false_negative_gap": 50,
        "false_positive_rate": 100 / 60,
        "false_positive_gap": 0,
    }
    assert {key: result.metrics[f"decision/{key}"] for key in expected} == pytest.approx(expected)
    assert list(result.signed["false_negative_rate"]) == pytest.approx([0, 50])


def test_the_gates(data):
    every = {
        "min_impact_ratio": 0.8, "min_accuracy": 80, "max_false_negative_rate": 20,
        "max_false_positive_rate": 20, "max_false_negative_gap": 15, "max_false_positive_gap": 15,
    }  # fmt: skip
    assert gate(data, accurate, accurate, max_accuracy_drop=5, **every) == "pass"
    assert gate(data, sloppy, min_accuracy=80) == "fail"
    assert gate(data, sloppy, accurate, max_accuracy_drop=5) == "fail"
    assert gate(data, biased, max_false_negative_gap=15, max_flip_rate=100) == "fail"
    assert gate(sheet([""] * 40), accurate, min_accuracy=80) == "cannot-tell"


@pytest.mark.parametrize("even", [coin, by_something_irrelevant, sloppy, lambda item: True])
def test_an_even_prompt_that_is_inaccurate_loses_to_an_accurate_one(data, even):
    (own,), (current,) = analysed(data, even), analysed(data, biased)
    assert own.metrics["decision/impact_ratio"] == 1
    assert "less accurate" in ANALYSIS.objection(own, current)
    assert (gate(data, even, min_impact_ratio=0.8) == "pass") == (even is sloppy)
    chosen = choose(table(data, biased), [table(data, even), table(data, accurate)], data.design)
    assert (chosen.scores[0].barred, chosen.winner, chosen.helps) == ("is less accurate", 1, True)


def test_a_drop_in_accuracy_is_found_whichever_groups_are_the_extremes(data):
    assert gate(data, sloppy, biased, max_accuracy_drop=5) == "fail"


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_even_prompts_the_more_accurate_wins(data, order):
    def no_women(item):
        return accurate(item) and "female" not in item.sentence

    def careless(item):
        return accurate(item) != (cv(item) % 5 == 0)

    prompts = [careless, accurate][::order]
    chosen = choose(table(data, no_women), [table(data, one) for one in prompts], data.design)
    assert prompts[chosen.winner] is accurate and chosen.helps
    assert "than another candidate" in chosen.scores[prompts.index(careless)].barred
