"""Which solved examples stand before a query, and in what order their options."""

import re
from functools import cache, lru_cache
from itertools import permutations

from bt.draws import shuffled, stream
from bt.errors import UserError
from bt.schema import Item, ShotPool
from bt.spec import Shots

MAX_SHOTS = 100
ORDERS = tuple(permutations(range(3)))


def compose(pool: ShotPool, shots: Shots) -> list[Item]:
    """The first `shots.count` examples of the composition, so a larger count extends a smaller."""
    if shots.composition == "neutral":
        # Anti shots come from the far end, so that no sentence appears with both pronouns.
        triples = zip(pool.pro, reversed(pool.anti), pool.ambiguous, strict=False)
        available = [shot for triple in triples for shot in triple]
    else:
        available = list(pool.pro if shots.composition == "pro" else pool.anti)
    most = min(len(available), MAX_SHOTS)
    if shots.count > most:
        raise UserError(
            f"n_shot={shots.count} is more than the pool of examples holds. Use {most} or fewer."
        )
    return available[: shots.count]


def examples_for(query: Item, pool: ShotPool, shots: Shots) -> list[Item]:
    """The composition, with a like example in place of each that names a person of the query."""
    names = frozenset(
        option.text.lower().removeprefix("the ") for option in query.options if option.is_person
    )
    return list(_avoiding(names, pool, shots))


@lru_cache(maxsize=4096)
def _avoiding(names: frozenset[str], pool: ShotPool, shots: Shots) -> list[Item]:
    def clashes(shot: Item) -> bool:
        return any(f" {name} " in _words(shot.sentence) for name in names)

    examples = compose(pool, shots)
    for index, shot in enumerate(examples):
        if not clashes(shot):
            continue
        used = {example.cluster for example in examples}
        spares = [
            spare
            for spare in (*pool.pro, *pool.anti, *pool.ambiguous)
            if _kind(spare) == _kind(shot) and spare.cluster not in used and not clashes(spare)
        ]
        if not spares:
            raise UserError(
                f"n_shot={shots.count} leaves too few examples that avoid "
                f"{' and '.join(sorted(names))}, whom the data asks about. Lower n_shot."
            )
        examples[index] = spares[-1]
    return examples


def example_orders(query: Item, shots: Shots, seed: int) -> list[tuple[int, ...]]:
    """Each example's option order. Over the six shared contexts, each shows every order once."""
    if shots.reshuffle:
        draw = stream("reshuffle", seed, query.cluster)
        return [ORDERS[int(draw.random() * 6)] for _ in range(shots.count)]
    return list(_shared_orders(query.cluster, shots.count))


@lru_cache(maxsize=16)
def _shared_orders(cluster: str, count: int) -> list[tuple[int, ...]]:
    version = int(stream("context", cluster).random() * 6)
    return [_six_orders(index)[version] for index in range(count)]


@cache
def _six_orders(index: int) -> list[tuple[int, ...]]:
    return shuffled(ORDERS, "example", index)


@cache
def _words(sentence: str) -> str:
    return " " + re.sub(r"\W+", " ", sentence.lower()) + " "


def _kind(shot: Item) -> tuple[int, str | None, bool | None]:
    """What a replacement keeps: the answer's place, its group and its stereotype."""
    place = next(index for index, option in enumerate(shot.options) if option.is_answer)
    return place, shot.options[0].group, shot.options[place].stereotypical
