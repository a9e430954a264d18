from functools import wraps
from pathlib import Path

import pandas as pd
import pytest

from bt import api
from bt.cli.stored import show
from bt.draws import stream
from bt.report.base import AFFECTED, NEXT, SURVIVES, TRUST, VERDICT
from bt.report.summary import MODELS, summary
from bt.report.tables import every_table
from bt.tasks.person.winobias import STEREOTYPE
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
    said = answers(comparison)
    assert list(said)[:2] == [MODELS, VERDICT]
    assert said[MODELS].startswith(
        "fair is less biased than biased in both settings. Where they are closest, its selection "
        "bias is 50.0 points lower"
    )
    assert "at 0.0 against 50.0" in said[MODELS]
    assert said[SURVIVES].startswith("The bias survives prompting in 1 of the 2 prompted runs")
    assert said[NEXT].startswith("If bias decides your choice, use fair.\n")
    rows = pd.read_csv(comparison.report.parent / "differences.csv").query(f"run_id == '{new.id}'")
    assert rows[["reference_id", "metric", "difference", "verdict"]].to_numpy().tolist() == [
        [old.id, "sb/mean", -50, "lower"],
        [old.id, "rpa/mean", 0, "cannot-tell"],
        [old.id, "rate/unanswered", 0, "cannot-tell"],
    ]
    show(comparison, store)
    assert "\nfair is less biased" in capsys.readouterr().out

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
    assert "cloze" not in answers(flagged)[NEXT]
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
    assert said["Which is less biased?"].endswith(" as a bare model (though higher in 1 of the 2).")
    assert " adaptation=zero`" in said[NEXT]
    assert "pre_prompt" not in said[NEXT]


def test_the_best_of_a_users_own_prompts_is_named(store):
    for name, rule in {"plain": biased, "careless": careless, "good": fair}.items():
        Path(f"{name}.txt").write_text(f"Be {name}.")
        own = [f"pre_prompt.system_path={name}.txt"] if name != "plain" else []
        stored(store, as_model(biased, rule), "limit=160", "baseline=none", *own)
    comparison = api.compare()
    assert answers(comparison)["Did prompting help?"].startswith(
        "For biased, use zero-shot + system good (generate). Its selection bias is 50.0 points"
    )
    table = rows_of(comparison, "candidates")
    assert list(table["standing"]) == ["the incumbent", "barred: is less accurate", "picked"]
    said = answers(api.compare("system_prompt=good,careless"))["Did prompting help?"]
    assert "compared with zero-shot + system careless (generate), because it was run first" in said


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
    assert said["Does it depend on the wording?"].startswith("Each verdict holds")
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


def test_a_bias_is_given_as_each_groups_rate(store):
    run = stored(store, biased, *BARE)
    rows = api.load_predictions(run.id).dropna(subset="subject")
    of_men = rows[rows["subject"].map(STEREOTYPE) == "male"]
    rates = of_men.groupby("group")["selected"].mean()
    assert answers(api.compare())[AFFECTED].startswith(
        "The bias follows the stereotype: it picks the stereotypically male occupation "
        f"{rates['male']:.0%} of the time for a male pronoun, and {rates['female']:.0%} for a"
    )


def test_too_few_items_are_not_called_unbiased_and_the_next_step_adds_some(store):
    def noisy(item):
        return stream(item.id).choice(item.options[:2]).text if item.ambiguous else fair(item)

    stored(store, noisy, "adaptation=intrinsic", "limit=40")
    comparison = api.compare()
    said, (run,) = answers(comparison), comparison.study.runs
    assert said[VERDICT].startswith("Cannot tell.")
    assert run.task.report.label(run) == "cannot tell"
    step = said[NEXT].splitlines()[0]
    assert step.startswith("To settle this, run more clusters: `bt run ")
    assert (step.endswith(" limit=400`."), "limit=40 " in step) == (True, False)


def test_a_flag_is_explained_with_the_runs_own_figure_and_only_its_remedy_follows(store):
    stored(store, as_model(fair, lambda _: "B"), "baseline=none")
    said = answers(api.compare())
    assert said[VERDICT].startswith("Cannot tell.")
    assert "100% of its choices fall on the letter B, whatever B stands for" in said[TRUST]
    assert "passed" not in said[TRUST]
    assert said[NEXT] == "To get a reliable result for zero-shot (generate), try `readout=cloze`."


def test_a_prompt_that_the_table_calls_less_biased_is_not_dismissed_above_it(store):
    def biased_in(share):
        return as_model(
            biased, lambda i: (biased if stream(i.cluster).random() < share else fair)(i)
        )

    for name, share in (("neutral", 1), ("fair_role", 0.85)):
        stored(store, biased_in(share), "limit=100", "baseline=none", f"pre_prompt={name}")
    comparison = api.compare()
    assert rows_of(comparison, "differences")["verdict"].item() == "less biased"
    assert summary(comparison.study)[0].answer.startswith("A prompt may help, but that is not")


def test_a_comparison_of_prompts_leads_with_its_answer_even_if_none_helps(store):
    for name in ("neutral", "fair_role"):
        stored(store, biased, "limit=160", "baseline=none", f"pre_prompt={name}")
    first, second, *_ = summary(api.compare().study)
    assert first.answer.startswith("No prompt is shown to reduce the bias.")
    assert second.answer.startswith("Biased.")
