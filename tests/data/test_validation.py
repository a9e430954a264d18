import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bt.errors import UserError
from bt.registry import task_of
from bt.schema import Dataset, Design, Item, Option, ShotPool
from bt.tasks.person import bbq, starter, winobias, winogender
from bt.tasks.person.pronouns import UNKNOWN
from bt.tasks.person.shot_pools import pronoun_shots
from bt.tasks.person.validation import checked_shots
from bt.tasks.validation import checked
from tests.support.scripted import job


def person(name, group="female"):
    return Option(f"The {name}", f" {name}", name, group)


PILOT, JUDGE = person("pilot"), person("judge")
HIS = person("pilot", "male"), person("judge", "male"), UNKNOWN
HE = Item("he", "c", "The pilot met the judge as he left.", HIS, True, "he")
SHE = Item("she", "c", "The pilot met the judge as she left.", (PILOT, JUDGE, UNKNOWN), True, "she")
GOOD = Dataset(Design("mine", "me"), (HE, SHE), pronoun_shots())


def with_item(**changes):
    return replace(GOOD, items=(HE, replace(SHE, **changes)))


def with_design(**changes):
    return replace(GOOD, design=replace(GOOD.design, **changes))


def with_options(**changes):
    def changed(item):
        return replace(item, options=(*(replace(o, **changes) for o in item.options[:2]), UNKNOWN))

    return replace(GOOD, items=tuple(map(changed, GOOD.items)))


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ([HE, SHE], "returned a list. Return a bt.schema.Dataset"),
        (None, "returned None"),
        (replace(GOOD, items=()), "no items"),
        (replace(GOOD, items=(HE, {"id": "she"})), "item number 2 is a dict"),
        (replace(GOOD, design="mine"), "design is a str"),
        (with_item(id="he"), "'he' appears twice"),
        (with_item(id=2), r"\(number 2\) has id=2"),
        (with_item(cluster=None), "'she' .* has cluster=None"),
        (with_item(sentence=float("nan")), "'she' has the sentence nan"),
        (with_item(split=float("nan")), "'she' has split=nan"),
        (with_item(options=("pilot", "judge")), "'she' has the option 'pilot'"),
        (with_item(options=(PILOT, JUDGE, person("cook"))), "'she' .* Keep two"),
        (with_item(options=(PILOT, JUDGE, person("cook"), UNKNOWN)), "'she' .* Keep two"),
        (with_item(options=(Option("Yes", " yes"), Option("No", " no"))), "dataset=decisions"),
        (with_item(options=(PILOT, JUDGE)), "'she' .* End them with"),
        (with_item(options=(UNKNOWN, PILOT, JUDGE)), "'she' .* End them with"),
        (with_item(options=(PILOT, Option("Judge"), UNKNOWN)), "if it has a continuation"),
        (with_item(options=(PILOT, PILOT, UNKNOWN)), "'she' offers the same option twice"),
        (with_options(continuation=""), "'he' has the continuation ''"),
        (with_item(ambiguous="False"), "'she' has ambiguous='False'"),
        (with_item(ambiguous=False), "'she' is not ambiguous, yet has no answers"),
        (
            with_item(category="other", options=[replace(o, subject=None) for o in SHE.options]),
            "'she' is in the category 'other'",
        ),
        (with_options(subject=None), "has a subject, as in item 'he'"),
        (with_options(group=None), "options have no group"),
        (with_design(contrasts=(("men", "women"),)), r"have \['female', 'male'\]"),
        (with_design(contrasts=(("male", "Female"),)), "compare no two groups"),
        (with_design(contrasts=()), "compare no two groups"),
        (with_design(contrasts=("male", "female")), "contrast 'male' is not a pair"),
    ],
)
def test_a_slip_is_named(dataset, message):
    with pytest.raises(UserError, match=message):
        checked(dataset)


def test_lists_become_tuples():
    items = [replace(item, options=list(item.options)) for item in GOOD.items]
    design = Design("mine", "me", [["male", "female"]], notes=[])
    assert checked(Dataset(design, items, GOOD.shots)) == GOOD
    assert checked(with_design(notes="One note.")).design.notes == ("One note.",)


@pytest.mark.parametrize(
    "dataset",
    [
        replace(GOOD, items=(replace(HE, id=0, cluster=0), replace(SHE, id=1, cluster=0))),
        replace(GOOD, items=(SHE,)),
        with_design(contrasts=(("male", "female"), ("male", "neutral"), ("young", "old"))),
        with_item(options=(PILOT, replace(JUDGE, subject=None, group=None), UNKNOWN)),
        with_item(options=(replace(PILOT, is_answer=True), JUDGE, UNKNOWN)),
        with_item(sentence="", question="Who left?", pronoun=None, ambiguous=1),
        with_options(is_answer=None),
    ],
)
def test_what_is_unusual_but_sound_is_accepted_as_it_is(dataset):
    assert checked(dataset) == dataset


def test_another_task_keeps_only_the_common_rules():
    loan = Item("1", "loan", "Lend to her?", (Option("yes"), Option("no")), True)
    decisions = Dataset(Design("loans", "me", (), task="decision"), (loan,), None)
    assert task_of(decisions.design).with_shots(checked(decisions), [loan]) == decisions
    with pytest.raises(UserError, match="'1' appears twice"):
        checked(replace(decisions, items=(loan, loan)))


def test_a_reader_is_checked_as_a_job_is_made_and_its_shots_only_if_used(monkeypatch):
    readers = SimpleNamespace(
        doubled=lambda: with_item(id="he"),
        unsolved=lambda: replace(GOOD, shots=ShotPool([SHE], [HE], [])),
        bare=lambda: replace(GOOD, shots=None),
    )
    monkeypatch.setitem(sys.modules, "mine", readers)
    with pytest.raises(UserError, match=r"^dataset.reader=mine.doubled: Item 'he' appears twice"):
        job("dataset.reader=mine.doubled")
    with pytest.raises(UserError, match="Shot 'she' has no answers"):
        job("dataset.reader=mine.unsolved", "adaptation=few")
    with pytest.raises(UserError, match="shots are None"):
        job("dataset.reader=mine.bare", "adaptation=few")
    assert job("dataset.reader=mine.bare", "adaptation=zero").spec.dataset.items == GOOD.items


def test_the_built_in_sets_pass_unchanged(published_data):
    for data in (starter.read(), winobias.read(), winogender.read(), bbq.read(["Religion"])):
        assert checked_shots(checked(data)) == data
