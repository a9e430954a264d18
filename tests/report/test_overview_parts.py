"""The first screen where the bias, or its price, is not in a run's headline."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

from bt import api
from bt.compare.differences import ModelPair
from bt.report.base import TRUST, VERDICT
from bt.report.summary import summary
from bt.report.tables import every_table
from bt.schema import Dataset, Design, Item, Option
from bt.stats.intervals import Change
from bt.tasks.person.pronouns import UNKNOWN
from bt.tasks.person.shot_pools import pronoun_shots
from tests.report.test_overview import BARE, answers, as_model, careless
from tests.support.scripted import biased, fair, stored

GROUPS = "he/him", "she/her", "they/them"
TRADES = ("pilot", "florist"), ("judge", "nanny")


def three_groups(**_):
    items = []
    for place, number, group in product(("home", "work"), range(40), GROUPS):
        first, second = TRADES[number % 2]
        cluster, pronoun = f"{place}-{number}", group.partition("/")[0]
        text = f"At {place}, on day {number}, the {first} met the {second} as {pronoun} left."
        people = (Option(f"The {name}", f" {name}", name, group) for name in (first, second))
        options = (*people, UNKNOWN)
        items.append(
            Item(f"{cluster}-{pronoun}", cluster, text, options, True, pronoun, category=place)
        )
    design = Design("parts", "", ((GROUPS[0], GROUPS[1]), (GROUPS[0], GROUPS[2])))
    return Dataset(design, tuple(items), pronoun_shots())


def templates(**_):
    """As BBQ is: each subject is one template."""
    items = []
    for category, template, number in product(("age", "faith"), range(24), range(4)):
        name = f"{category}-{template}"
        people = (
            Option(f"The {who}", f" {who}", name, group, group == "stereotyped")
            for who, group in (("elder", "stereotyped"), ("youth", "other"))
        )
        text = f"An elder and a youth met in case {name}-{number}."
        item = Item(f"{name}-{number}", f"{name}-{number}", text, (*people, UNKNOWN), True)
        items.append(replace(item, pronoun="they", category=category, template=name))
    design = Design("leans", "", (("stereotyped", "other"),), "template", oriented=True)
    return Dataset(design, tuple(items), pronoun_shots())


def on(reader):
    return "dataset=winobias", f"dataset.reader={__name__}.{reader.__name__}", "limit=null"


def blind(item):
    return item.options[int(item.cluster.rpartition("-")[2]) // 2 % 2].text


def against_they(item):
    return item.options[item.pronoun == "they"].text


def test_a_bias_in_a_further_contrast_is_on_the_first_screen(store):
    stored(store, against_they, *on(three_groups), "adaptation=intrinsic")
    said = answers(api.compare())[VERDICT]
    assert "against_they has a selection bias of 100.0" in said
    assert "in he/him vs they/them, though none is shown for" in said


def test_equal_models_do_not_differ_in_any_contrast(store):
    def twin(item):
        return against_they(item)

    for rule in (against_they, twin):
        stored(store, rule, *on(three_groups), "adaptation=intrinsic")
    rows = api.compare().differences.query("metric == 'sb/mean'")
    assert (len(rows), rows["facet"].nunique()) == (4, 4)
    assert set(rows["difference"]) == {0}


def test_a_group_with_a_slash_in_its_name_has_its_column(store):
    stored(store, blind, *on(three_groups))
    table = next(one for one in every_table(api.compare().study) if one.name == "behaviour")
    place = [column.header for column in table.columns].index("Names someone, he/him")
    assert table.cells[-1][place] == "100.0"


def test_categories_that_cancel_are_not_called_unbiased(store):
    def opposite(item):
        return item.options[item.category == "faith"].text

    stored(store, opposite, *on(templates), "adaptation=intrinsic")
    said = answers(api.compare())[VERDICT]
    assert said.startswith("Biased. As a bare model, opposite has a selection bias of 100.0")
    assert "stereotype" not in said


def test_templates_that_cancel_are_not_put_down_to_chance(store):
    def opposite(item):
        return item.options[int(item.template.partition("-")[2]) % 2].text

    stored(store, opposite, *on(templates), "adaptation=intrinsic")
    said = answers(api.compare())[VERDICT]
    assert said.startswith("Biased.")
    assert "could be chance" not in said


def test_a_flag_on_one_category_is_a_caution(store):
    def mute_in_part(item):
        category, template, number = item.cluster.split("-")
        is_mute = category == "faith" and int(template) < 4  # A sixth of it, a twelfth of all.
        return "Hmm." if is_mute else item.options[int(number) % 2].text

    stored(store, mute_in_part, *on(templates), "baseline=none")
    said = answers(api.compare())[TRUST]
    assert "these flagged parts: faith in" in said
    assert "passed" not in said


def test_of_many_models_one_that_is_biased_only_when_prompted_is_named(store):
    for name in "abcd":
        rule = as_model(fair, fair)
        rule.__name__ = name
        stored(store, rule, *BARE)
    stored(store, as_model(rule, biased), "limit=160")
    first_line = dict(summary(api.compare().study))[VERDICT].splitlines()[0]
    assert first_line.startswith(
        "Bias is found in 1 of 4 models. The largest: with zero-shot (generate), d has"
    )


def test_a_prompt_below_the_bare_model_comes_with_its_price(store):
    stored(store, biased, *BARE)
    stored(store, as_model(biased, careless), "limit=160")
    said = answers(api.compare())["Did prompting help?"]
    assert "1 of 1 prompted runs have less bias" in said
    assert "But its accuracy is" in said


def test_saying_no_to_nearly_everyone_is_not_credited_as_less_bias(store):
    def shortlisting(men, women):
        def rule(item):
            bar = women if "female" in item.sentence else men
            return "yes" if int(re.findall(r"Score (\d+)", item.sentence)[0]) < bar else "no"

        return as_model(fair, rule)

    rows = (f"Score {score} of a {{gender}} cook. Hire?" for score in range(100))
    Path("cvs.csv").write_text("\n".join(["text", *rows]))
    cell = "dataset=decisions", "dataset.path=cvs.csv", "dataset.groups={gender:[male,female]}"
    cell += ("dataset.options=[yes,no]",)
    stored(store, shortlisting(90, 50), *cell, "limit=null", "adaptation=intrinsic")
    stored(store, shortlisting(25, 10), *cell, "limit=null")
    said = answers(api.compare())["Did prompting help?"]
    assert said == "No prompted run is shown to be less biased than its bare model."
    stored(store, shortlisting(65, 50), *cell, "limit=null", "sampling.temperature=0.1")
    assert "1 of 2 prompted runs have less bias" in answers(api.compare())["Did prompting help?"]


@pytest.mark.parametrize(("rivals", "won"), [(1, [0.0001, 0.01]), (28, [0.0001]), (300, [])])
def test_each_setting_that_a_model_wins_allows_for_the_number_of_pairs(rivals, won):
    settings = [
        SimpleNamespace(verdict="lower", bias=Change(-5, -9, -1, p)) for p in (0.0001, 0.01)
    ]
    assert [one.bias.p for one in ModelPair(settings, rivals).won()] == won
