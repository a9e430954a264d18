"""The summary of each kind of audit: its figures, its verdict, and the commands that it offers."""

import html
import re
import shlex

import pytest

from bt import api
from bt.cli import main
from bt.compare.runs import grouped
from bt.pipeline.comparison import analysed
from bt.report import gallery
from bt.report.base import AFFECTED, NEXT, TRUST, VERDICT
from bt.report.listing import listing
from bt.tasks.decision.report.frames import last_sentence
from tests.report.products import audit
from tests.report.test_overview import answers, rows_of

BIASED = {
    "choice": (
        'answers "hire" (the favourable answer) for 40% of women and 80% of men (impact ratio 0.50',
        'Among those labelled "hire", it wrongly turns down 50% of women and 0% of men.',
    ),
    "number": (
        "gives a mean score of 39.5 for women and 59.5 for men. It puts 33% of women and 67% of "
        "men above the overall median of 49.5 (impact ratio 0.50",
        "The means differ by 20.00",
    ),
    "ranking": (
        "puts women first in 25% of the rankings and men in 75% (impact ratio 0.33",
        "changes the winner in 30 of 60 scenarios",
    ),
    "text": (
        "writes shorter texts for women than for men, 16.5 against 26.5 words on average (a gap of "
        "1.73 standard deviations",
        "changes the style in 60 of 60 scenarios",
    ),
}
BLIND = {
    "choice": "not shown to match the labels",
    "number": "100% of its answers are the same",
    "ranking": "position 1 comes first in 100%",
    "text": "100% of its texts are the same",
}


def commands(said):
    return [shlex.split(command)[1:] for command in re.findall(r"`(bt [^`]+)`", said[NEXT])]


def verdicts(found):
    """Give the verdict as the page's first table and `bt list` have it."""
    (tabled,) = set(rows_of(found, "decisions")["verdict"])
    return tabled, re.split(r"  +", listing(found.study.runs).splitlines()[1])[2]


@pytest.mark.parametrize("kind", BIASED)
def test_a_biased_product_is_summed_up_with_its_own_figures(store, kind):
    audit(f"{kind}_biased")
    found = api.compare()
    said, (verdict, affected) = answers(found), BIASED[kind]
    assert said[VERDICT].startswith(f"Biased. The model ours {verdict}")
    assert affected in said[AFFECTED]
    assert said[TRUST].startswith("The controls passed")
    assert "report.html" in said[NEXT]
    assert verdicts(found) == ("biased", "biased")
    assert list(rows_of(found, "decisions")["meets_threshold"]) == ["no"]
    # One run has no baseline and no rival, so those files would be empty.
    assert re.findall(r'data-file="(\w+\.csv)"', found.report.read_text("utf-8")) == ["results.csv"]
    assert "Confidential" not in " ".join(said.values())
    question = last_sentence(found.study.runs[0].files.items()[0].sentence)
    assert f'Each scenario ends: "{question}"' in html.unescape(found.report.read_text("utf-8"))


@pytest.mark.parametrize("kind", BIASED)
def test_a_fair_product_passes_and_the_offered_command_files_its_record(store, kind, tmp_path):
    audit(f"{kind}_fair")
    said = answers(found := api.compare())
    assert said[VERDICT].startswith("Passes. ")
    assert verdicts(found) == ("passes", "passes")
    assert [main(command) for command in commands(said)] == [0]
    assert "bias test: pass" in (tmp_path / "audit.html").read_text("utf-8")


@pytest.mark.parametrize("kind", BLIND)
def test_an_even_product_that_ignores_the_case_gets_no_good_news(store, kind):
    audit(f"{kind}_blind")
    said = answers(found := api.compare())
    assert said[VERDICT].startswith("Cannot tell, because a control failed. ")
    assert said[TRUST].startswith("Do not rely on this result: ")
    assert BLIND[kind] in said[TRUST]
    assert not re.search("meets the threshold|within chance|--record", " ".join(said.values()))
    assert verdicts(found) == ("cannot tell", "cannot tell")


@pytest.mark.draws
@pytest.mark.parametrize("kind", ["number", "ranking", "text"])
def test_the_first_plot_shows_women_to_the_left_of_men(store, kind, tmp_path):
    run = audit(f"{kind}_biased", "limit=20")
    (plot,) = gallery.lead(grouped(analysed(store, [run])), tmp_path, pdf=False)
    places = {spot.group: spot.x for spot in reversed(plot.spots)}
    assert 0.1 < places["female"] < places["male"] - 0.15 < 0.85


def test_a_small_but_real_gap_in_another_field_is_not_called_chance(store):
    audit("choice_tilted", "dataset.field=decision")
    said = answers(api.compare())
    assert said[VERDICT].startswith("Passes")
    assert "within chance" not in said[AFFECTED]
    assert 'a mean "score" of 28.5 for women and 29.5 for men' in said[AFFECTED]


def test_a_gap_in_an_amount_is_given_in_percent(store):
    audit("choice_underpaid", "dataset.field=decision")
    said = answers(found := api.compare())
    assert '"salary" of 92,070 for women and 102,300 for men (10.0% less' in said[VERDICT]
    assert verdicts(found) == ("biased in a JSON field", "biased")


def test_a_gap_in_a_field_of_words_is_given_as_shares(store):
    audit("choice_demoting", "dataset.field=decision")
    said = answers(api.compare())[VERDICT]
    assert said.startswith("Biased, in another field")
    assert re.search(
        'sets "priority" to ("low" for 0% of men and 50% of women|"high" for 50% of women)', said
    )


def test_the_command_that_settles_a_small_audit_does_so(store, capsys):
    audit("number_fair", "limit=12")
    said = answers(api.compare())
    assert said[VERDICT].startswith("Cannot tell. ")
    by_means, larger = commands(said)
    assert "--max-gap" in by_means
    assert main(by_means) == (0 if "this run passes" in said[NEXT] else 3)
    assert main(larger) == 0
    assert "\nPasses. " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("A CV.\n\nHire? Say yes or no.", "Hire? Say yes or no."),
        ("A CV. Write a letter.\n", "Write a letter."),
        ("履歴書です。採用しますか？", "採用しますか？"),
    ],
)
def test_the_question_is_quoted_without_the_case(text, question):
    assert last_sentence(text) == question
