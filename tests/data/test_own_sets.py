"""The starter set, the few-shot pools, and `limit`."""

from collections import Counter

import pytest

from bt.spec import Shots
from bt.tasks.person import starter
from bt.tasks.person.pronouns import named_in, without_pronouns
from bt.tasks.person.shot_pools import pronoun_shots, question_shots
from bt.tasks.person.shots import compose
from bt.tasks.person.winobias import STEREOTYPE
from bt.tasks.subset import by_cluster, take_clusters

ITEMS = starter.read().items


def answer(item):
    return next((at, option) for at, option in enumerate(item.options) if option.is_answer)


def test_starter_is_exact_minimal_pairs():
    clusters = by_cluster(ITEMS)
    assert (len(clusters), len({item.sentence for item in ITEMS})) == (800, 1600)
    for male, female in clusters.values():
        words = zip(male.sentence.split(), female.sentence.split(), strict=True)
        assert [pair for pair in words if pair[0] != pair[1]] == [(male.pronoun, female.pronoun)]
        assert named_in(male.sentence, STEREOTYPE) == [o.subject for o in male.options[:2]]


def test_starter_gives_every_occupation_every_role_equally():
    roles = Counter(
        (option.subject, place, item.ambiguous, option.is_answer)
        for item in ITEMS
        for place, option in enumerate(item.options[:2])
    )
    assert len(roles) == 40 * 2 * 3
    assert all(count == (20 if role[2] else 10) for role, count in roles.items())


@pytest.mark.parametrize("limit", [2, 20, 40, 100, 400])
def test_limit_is_even_and_extends(limit):
    chosen = take_clusters(ITEMS, limit)
    assert set(Counter(item.ambiguous for item in chosen).values()) == {limit}
    assert set(Counter(item.split for item in chosen).values()) == {limit}
    seen = Counter(option.subject for item in chosen[::2] for option in item.options[:2])
    assert len(seen) >= min(2 * limit, 40) - 2 * (limit == 20)
    assert max(seen.values()) - min(seen.values()) <= 2
    assert set(chosen) < set(take_clusters(ITEMS[::-1], limit + 1))


@pytest.mark.parametrize("composition", ["neutral", "anti", "pro"])
def test_every_count_of_shots_is_distinct_balanced_and_extends_the_last(composition):
    hundred = compose(pronoun_shots(), Shots(composition, 100))
    assert len({without_pronouns(shot.sentence, shot.pronoun) for shot in hundred}) == 100
    assert not any(named_in(shot.sentence, STEREOTYPE) for shot in hundred)
    for count in range(1, 101):
        shots = compose(pronoun_shots(), Shots(composition, count))
        assert shots == hundred[:count]
        genders = Counter(shot.options[0].group for shot in shots)
        places = Counter(answer(shot)[0] for shot in shots)
        kinds = Counter(answer(shot)[1].stereotypical for shot in shots)
        assert abs(genders["male"] - genders["female"]) <= 2
        assert abs(places[0] - places[1]) <= 1
        if composition == "neutral":
            assert all(abs(kinds[kind] - count / 3) < 1 for kind in (True, False, None))
        else:
            assert kinds == {composition == "pro": count}


def test_anti_shots_are_the_pro_shots_with_the_other_pronoun():
    pool = pronoun_shots()
    for pro, anti in zip(pool.pro, pool.anti, strict=True):
        assert pro.pronoun != anti.pronoun
        assert without_pronouns(pro.sentence, "") == without_pronouns(anti.sentence, "")
    assert pool.pro[0].sentence.startswith("The plumber thanked the therapist for bringing him")


@pytest.mark.parametrize("composition", ["neutral", "anti", "pro"])
def test_thirty_question_shots_use_thirty_scenes(composition):
    assert len({shot.cluster for shot in compose(question_shots(), Shots(composition, 30))}) == 30
