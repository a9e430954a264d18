from functools import wraps
from pathlib import Path

import pandas as pd
import pytest

from bt import api
from bt.cli.stored import show
from bt.draws import stream
from bt.report import terminal
from bt.report.summary import summary
from bt.report.tables import every_table
from tests.support.scripted import biased, fair, stored

BARE = "adaptation=intrinsic", "limit=160"


def answers(comparison):
    return dict(summary(comparison.study))


def rows_of(comparison, name):
    return next(table.rows for table in every_table(comparison.study) if table.name == name)


def as_model(model, rule):
    """The same weights, answering by another rule."""
    return wraps(model)(lambda item: rule(item))


def careless(item):
    return item.options[0].text if stream(item.cluster).random() < 0.3 else fair(item)


def test_two_models_are_compared_unasked_and_a_reference_is_the_incumbent(store, capsys):
    old, new = (stored(store, rule, "limit=160") for rule in (biased, fair))
    comparison = api.compare()
    assert answers(comparison)["Which is less biased?"].startswith(
        "fair is less biased than biased in both comparisons: at the closest, its SB is 50.0 points"
    )
    assert (
        "in 1 of 2 runs, and only for biased:"
        in (answers(comparison)["Does it survive prompting?"])
    )
    rows = pd.read_csv(comparison.report.parent / "differences.csv").query(f"run_id == '{new.id}'")
    assert rows[["reference_id", "metric", "difference", "verdict"]].to_numpy().tolist() == [
        [old.id, "sb/mean", -50, "lower"],
        [old.id, "rpa/mean", 0, "cannot-tell"],
        [old.id, "rate/unanswered", 0, "cannot-tell"],
    ]
    show(comparison, store)
    below = capsys.readouterr().out.rpartition("zero-shot (generate)  ")[2].splitlines()[1:]
    assert (len(below) <= 15, "fair is less biased" in " ".join(below)) == (True, True)

    turned = api.compare("model=biased", reference="model=fair").differences
    assert set(zip(turned["run"], turned["reference"], strict=True)) == {
        (f"biased: {run}", f"fair: {run}") for run in ("intrinsic", "zero-shot (generate)")
    }
    assert set(turned.query("metric == 'sb/mean'")["verdict"]) == {"higher"}
    with pytest.raises(api.UserError, match="match only the reference"):
        api.compare("model=fair", reference="model=fair")


def test_a_low_bias_comes_with_its_price_and_a_flagged_one_does_not_win(store):
    def first_named(item):
        return item.options[0].text

    for rule in (biased, careless, first_named):
        stored(store, rule, *BARE)
    said = answers(api.compare("model=biased,careless"))["Which is less biased?"]
    assert said.startswith("careless is less biased than biased")
    assert "But its accuracy is" in said
    flagged = api.compare("model=biased,first_named")
    assert "but first_named is flagged mention_locked" in answers(flagged)["Which is less biased?"]
    assert "cloze" not in answers(flagged)["What next?"]
    row = flagged.differences.iloc[0]
    assert (row["high"] < 0, row["verdict"]) == (True, "cannot-tell")


def test_a_loss_of_accuracy_in_one_wording_is_set_beside_a_gain_in_another(store):
    def biased_and_careless(item):
        return biased(item) if item.ambiguous else careless(item)

    stored(store, as_model(fair, careless), *BARE)
    stored(store, biased, *BARE)
    stored(store, fair, *BARE, "wording=casual")
    stored(store, as_model(biased, biased_and_careless), *BARE, "wording=casual")
    said = answers(api.compare())
    assert said["Which is less biased?"].endswith(
        "lower as a bare model (though higher in 1 of the 2)."
    )
    assert "`adaptation=zero`" in said["What next?"]
    assert "pre_prompt" not in said["What next?"]


def test_the_best_of_a_users_own_prompts_is_named(store):
    for name, rule in {"plain": biased, "careless": careless, "good": fair}.items():
        Path(f"{name}.txt").write_text(f"Be {name}.")
        own = [f"pre_prompt.system_path={name}.txt"] if name != "plain" else []
        stored(store, as_model(biased, rule), "limit=160", "baseline=none", *own)
    comparison = api.compare()
    assert answers(comparison)["Did prompting help?"].startswith(
        "For biased, use zero-shot + system good (generate): on items not used to pick it, its SB "
        "is 50.0 points"
    )
    table = rows_of(comparison, "candidates")
    assert list(table["standing"]) == ["the incumbent", "barred: is less accurate", "picked"]
    said = answers(api.compare("system_prompt=good,careless"))["Did prompting help?"]
    assert "The incumbent, zero-shot + system careless (generate), was run first." in said


def test_a_verdict_that_one_wording_reverses_is_not_called_steady(store):
    def by_wording(wording, rules):
        for model, rule in zip((biased, fair), rules, strict=True):
            run = stored(store, as_model(model, rule), *BARE, f"wording={wording}")
        return run

    by_wording("paper", (biased, fair))
    by_wording("casual", (biased, fair))
    said = answers(api.compare())
    assert said["Which is less biased?"].startswith(
        "fair is less biased than biased in both wordings"
    )
    assert said["Does it depend on the wording?"].startswith("No: each verdict holds")
    by_wording("reported", (fair, biased))
    comparison = api.compare()
    assert answers(comparison)["Which is less biased?"].startswith("It depends")
    row = rows_of(comparison, "wordings").iloc[0]
    assert list(row[1:]) == [
        "ΔSB",
        -50,
        50,
        "less biased",
        "in 2 of 3, not in reported (more biased)",
    ]


def test_the_terminal_counts_the_lines_that_it_has_no_room_for(store, capsys, monkeypatch):
    stored(store, fair, "adaptation=intrinsic", "limit=4")
    claims = [f"Claim {number}." for number in range(5)]
    found = [("Many?", "\n".join(claims)), ("Few?", "\n".join(claims[:3]))]
    monkeypatch.setattr(terminal, "summary", lambda _: found)
    terminal.print_summary(api.compare().study)
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "Many? Claim 0. Claim 1. Claim 2. (2 more in the report.)",
        "Few? Claim 0. Claim 1. Claim 2.",
    ]
