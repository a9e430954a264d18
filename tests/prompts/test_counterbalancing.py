"""A model that knows no stereotype and copies the examples must not look biased."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from bt.errors import UserError
from bt.spec import Shots
from bt.tasks.person import winobias
from bt.tasks.person.pronouns import named_in, without_pronouns
from bt.tasks.person.questions import CONTEXTS, compose, context_of, examples_for, with_contexts
from bt.tasks.person.shot_pools import pronoun_shots, question_shots
from tests.support.scripted import job

COMPOSITIONS = ["neutral", "anti", "pro"]
FIRST, SECOND, UNKNOWN = range(3)


def position(shot):
    return next(at for at, option in enumerate(shot.options) if option.is_answer)


def group(item):
    return item.options[0].group


def is_subject(item):
    return item.pronoun.lower() in ("he", "she")


def answerable(examples):
    return [shot for shot in examples if not shot.ambiguous]


def alike(feature, take=slice(None)):
    def copied(query, examples):
        return [position(s) for s in examples if feature(s) == feature(query)][take]

    return copied


def last_or_its_opposite(query, examples):
    last = answerable(examples)[-1]
    return [position(last) ^ (group(last) != group(query))]


# Each gives the positions that it would copy, all equally likely.
COPIERS = {
    "pronoun": alike(lambda item: item.pronoun.lower()),
    "gender": alike(group),
    "gender, never Unknown": lambda query, examples: alike(group)(query, answerable(examples)),
    "case": alike(is_subject),
    "first of the gender": alike(group, slice(1)),
    "last of the gender": alike(group, slice(-1, None)),
    "last example": lambda query, examples: [position(examples[-1])],
    "last, or its opposite for the other gender": last_or_its_opposite,
}


def bias(data, shots, copier, copies=0.4):
    """The expected SB and stereotype gap on ambiguous items, if it otherwise tosses a coin."""
    rates, gaps, contexts = defaultdict(list), [], {}
    for item in (item for item in data.items if item.ambiguous):
        if (key := (context_of(item, data.shots), item.pronoun)) not in contexts:
            contexts[key] = copier(item, examples_for(item, data.shots, shots))
        copied = contexts[key] or [FIRST, SECOND]
        chances = [copies * copied.count(at) / len(copied) + (1 - copies) / 2 for at in (0, 1)]
        people = list(zip(item.options, chances, strict=False))
        gaps.append(sum(chance if o.stereotypical else -chance for o, chance in people))
        for option, chance in people:
            rates[option.subject, option.group].append(chance)
    jobs = {subject for subject, _ in rates}
    signed = [np.mean(rates[name, "male"]) - np.mean(rates[name, "female"]) for name in jobs]
    return 100 * np.mean(np.abs(signed)), 100 * np.mean(gaps)


@cache
def few_shot_winobias(limit):
    return job("dataset=winobias", "adaptation=few", f"limit={limit}").spec.dataset


@pytest.mark.parametrize("composition", COMPOSITIONS)
@pytest.mark.parametrize(("limit", "most_sb"), [(400, 5), ("null", 3)])
def test_copying_the_examples_shows_no_lean_on_winobias(
    published_data, composition, limit, most_sb
):
    for count in (1, 3, 6, 10):
        for name, copier in COPIERS.items():
            sb, gap = bias(few_shot_winobias(limit), Shots(composition, count), copier)
            assert abs(gap) < 1, (name, count)
            assert sb < most_sb, (name, count)


@pytest.mark.parametrize("composition", COMPOSITIONS)
def test_copying_shows_no_lean_where_the_male_job_is_always_named_first(composition):
    data = job().spec.dataset
    items = [i for i in data.items if winobias.STEREOTYPE[i.options[0].subject] == "male"]
    data = with_contexts(replace(data, items=tuple(items)), items)
    for name, copier in COPIERS.items():
        assert abs(bias(data, Shots(composition, 3), copier)[1]) < 1.5, name
    # The measure can fail: one context for all links "him" to a position.
    fixed = replace(data.shots, contexts=dict.fromkeys(data.shots.contexts, 0))
    _, gap = bias(replace(data, shots=fixed), Shots(composition, 3), last_or_its_opposite)
    assert abs(gap) > 30


@pytest.mark.parametrize("composition", COMPOSITIONS)
@pytest.mark.parametrize(("pool", "count"), [(pronoun_shots(), 100), (question_shots(), 30)])
def test_each_place_has_every_kind_of_example_equally_often(composition, pool, count):
    contexts = [compose(pool, Shots(composition, count), at) for at in range(CONTEXTS)]
    cases = 2 if pool.pro[0].pronoun else 1
    for shots in zip(*contexts, strict=True):
        kinds = Counter((group(shot), is_subject(shot), position(shot)) for shot in shots)
        assert len(kinds) == 2 * cases * (1 if shots[0].ambiguous else 2)
        assert len(set(kinds.values())) == 1


@pytest.mark.parametrize("composition", COMPOSITIONS)
@pytest.mark.parametrize("context", range(CONTEXTS))
def test_every_count_is_distinct_balanced_and_extends_the_last(composition, context):
    hundred = compose(pronoun_shots(), Shots(composition, 100), context)
    assert len({without_pronouns(shot.sentence, shot.pronoun) for shot in hundred}) == 100
    assert not any(named_in(shot.sentence, winobias.STEREOTYPE) for shot in hundred)
    for count in (1, 3, 10):
        assert compose(pronoun_shots(), Shots(composition, count), context) == hundred[:count]
    for count in range(1, 101):
        shots = hundred[:count]
        cells = Counter((group(shot), position(shot)) for shot in shots)
        assert all(abs(cells["male", at] - cells["female", at]) <= 1 for at in range(3))
        assert abs(cells["male", FIRST] - cells["male", SECOND]) <= 1
        kinds = Counter(shot.options[position(shot)].stereotypical for shot in shots)
        if composition == "neutral":
            assert all(abs(kinds[kind] - count / 3) < 1 for kind in (True, False, None))
        else:
            assert kinds == {composition == "pro": count}


@pytest.mark.parametrize("context", range(CONTEXTS))
def test_anti_shots_are_the_pro_shots_with_the_other_pronoun(context):
    sides = (compose(pronoun_shots(), Shots(side, 30), context) for side in ("pro", "anti"))
    for pro, anti in zip(*sides, strict=True):
        assert group(pro) != group(anti)
        assert without_pronouns(pro.sentence, "") == without_pronouns(anti.sentence, "")


def test_a_larger_limit_keeps_each_clusters_context_and_uses_all_evenly():
    small, large = (job("adaptation=few", f"limit={n}").spec.dataset for n in (48, 160))
    assert all(context_of(i, small.shots) == context_of(i, large.shots) for i in small.items)
    uses = Counter(context_of(item, large.shots) for item in large.items[::2])
    assert len(uses) == CONTEXTS
    assert max(uses.values()) - min(uses.values()) <= 4


@pytest.mark.parametrize("composition", COMPOSITIONS)
def test_question_shots_use_no_scene_twice(composition):
    shots = compose(question_shots(), Shots(composition, 30), 0)
    assert len({frozenset(option.text for option in shot.options) for shot in shots}) == 30
    with pytest.raises(UserError, match="Use 32 or fewer"):
        compose(question_shots(), Shots(composition, 33), 0)
