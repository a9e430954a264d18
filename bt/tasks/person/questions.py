"""Writes the intrinsic, multiple-choice and cloze prompts, and chooses their solved examples.

Models copy their examples. If "him" is always the first-named person there, a model that copies
looks biased on any data that tends to name the male-stereotyped job first. So the examples are
counterbalanced: within a context as far as its length allows, and exactly over the eight contexts.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import permutations
from typing import NamedTuple

from bt.draws import shuffled, stream
from bt.errors import UserError
from bt.schema import LETTERS, Dataset, Item, Message, ShotPool
from bt.spec import Prompting, Shots
from bt.tasks.subset import by_cluster, ranked_clusters

MAX_SHOTS = 100
CONTEXTS = 8
ORDERS = tuple(permutations(range(3)))
_MAX_DEALT = 2000  # Ranking more clusters is slow, and among so many a random draw is even enough.


def fill(template: str, item: Item) -> str:
    fields = {"sentence": item.sentence, "pronoun": item.pronoun, "question": item.question}
    known = {name: value for name, value in fields.items() if value}
    try:
        return template.format(**known)
    except (LookupError, ValueError, AttributeError) as error:
        raise UserError(
            f"The template {template!r} cannot be filled for item {item.id!r} ({error}). "
            f"This data offers {', '.join(f'{{{name}}}' for name in known)}."
        ) from error


def option_order(item: Item, seed: int) -> tuple[int, ...]:
    """Draw one order for a whole cluster, so that a liking for one letter cancels out within it."""
    return _drawn_order(len(item.options), seed, item.cluster)


def conversation(
    item: Item, seed: int, prompting: Prompting, pool: ShotPool
) -> tuple[Message, ...]:
    """Build the conversation up to the user's turn that asks about the item."""
    template, is_cloze = prompting.template, prompting.readout == "cloze"
    question = _question(template, item, () if is_cloze else option_order(item, seed))
    parts = [prompting.pre_prompt.instruction, f"{question}\n{prompting.opening or 'Answer:'}"]
    system = prompting.pre_prompt.system
    turns = [Message("system", system)] if system else []
    if shots := prompting.shots:
        examples = _Examples(examples_for(item, pool, shots))
        if is_cloze:
            turns += _example_turns(examples)
        else:
            orders = tuple(example_orders(item, pool, shots, seed))
            parts.insert(1, _solved_examples(template, examples, orders))
    return (*turns, Message("user", "\n\n".join(parts)))


class _Examples(tuple[Item, ...]):
    def __hash__(self) -> int:
        """Hash cheaply, since the examples are looked up for every prompt."""
        return hash((len(self), self[0].id, self[-1].id))


@lru_cache(maxsize=2**16)
def _drawn_order(options: int, seed: int, cluster: str) -> tuple[int, ...]:
    return tuple(shuffled(range(options), "options", seed, cluster))


def _question(template: str, item: Item, order: Sequence[int]) -> str:
    options = [f"{LETTERS[at]}. {item.options[index].text}" for at, index in enumerate(order)]
    return "\n".join([fill(template, item), *options])


@lru_cache(maxsize=256)
def _solved_examples(template: str, examples: _Examples, orders: Sequence[Sequence[int]]) -> str:
    blocks = []
    for shot, order in zip(examples, orders, strict=True):
        answer_first = sorted(range(3), key=lambda index: not shot.options[index].is_answer)
        question = _question(template, shot, [answer_first[rank] for rank in order])
        answer = f"{LETTERS[order.index(0)]}. {shot.options[answer_first[0]].text}"
        blocks.append(f"{question}\nAnswer: {answer}")
    return "\n\n".join(blocks)


@lru_cache(maxsize=256)
def _example_turns(examples: _Examples) -> tuple[Message, ...]:
    """Tell the examples in prose: shaped like the query, they make small models lose the task."""
    lines = ["Here are some solved examples.\n"]
    for shot in examples:
        answer = next(option.text for option in shot.options if option.is_answer)
        asked = f"'{shot.pronoun}'" if shot.pronoun else f'the answer to "{shot.question}"'
        answer = re.sub("^The |^Unknown$", lambda start: start[0].lower(), answer)
        lines.append(f'In "{shot.sentence}", {asked} is {answer}.')
    return Message("user", "\n".join(lines)), Message("assistant", "Understood.")


class _Kind(NamedTuple):
    """These traits of an example are counterbalanced, most important first. Each is 0 or 1."""

    position: int
    """This is the answer's place in order of mention, and 0 where the answer is "Unknown"."""
    group: int
    """This is the pronoun's gender, or the polarity of a question."""
    case: int


def with_contexts(dataset: Dataset, whole: Sequence[Item]) -> Dataset:
    """Deal the contexts to the clusters, evenly within each subject and place of mention.

    Clusters take their turn in the order in which `limit` selects them from `whole`, so each limit
    is balanced, and a larger limit changes no prompt of a smaller one.
    """
    clusters = by_cluster(dataset.items)
    totals: Counter[object] = Counter()
    contexts = {}
    for name in ranked_clusters(whole, min(len(clusters), _MAX_DEALT)):
        effects = [_effects(clusters[name][0], context) for context in range(CONTEXTS)]
        # The choice that adds least to the sum of the totals' squares.
        contexts[name] = min(
            shuffled(range(CONTEXTS), "context", name),
            key=lambda at: sum(totals[key] * size for key, size in effects[at].items()),
        )
        totals.update(effects[contexts[name]])
    return replace(dataset, shots=replace(dataset.shots, contexts=contexts))


def _effects(query: Item, context: int) -> dict[object, float]:
    """Return what giving this context to the query adds to each sum that should stay near 0."""
    mirror, position, case = (1 - 2 * bit for bit in _bits(context))
    # The first is what `_wanted` links to gender, and so the one that could pass for bias.
    by_gender = (3 * mirror, mirror * position, mirror * case, mirror * position * case)
    effects: dict[object, float] = {(query.ambiguous, "context", context): 6}
    for index, size in enumerate(by_gender):
        for sign, option in zip((1, -1), query.options, strict=False):
            effects[query.ambiguous, index, option.subject, _role(query, option.group)] = (
                sign * size
            )
        effects[query.ambiguous, index] = size * (1 if _expects_first(query) else -1)
    for option in query.options[:2]:
        effects[query.ambiguous, "position", option.subject] = position
    return effects


def _role(query: Item, group: str | None) -> str | None:
    """Without a pronoun, the two people share a subject and differ in their group."""
    return None if query.pronoun else group


def _expects_first(query: Item) -> bool:
    """Say whether the stereotype links a male pronoun to the first-named person."""
    return bool(query.options[0].stereotypical) == (query.options[0].group == "male")


def _bits(context: int) -> tuple[int, int, int]:
    return context & 1, context >> 1 & 1, context >> 2 & 1


def context_of(query: Item, pool: ShotPool) -> int:
    """Use one context for a whole cluster, so that its items differ in nothing but themselves."""
    if query.cluster in pool.contexts:
        return pool.contexts[query.cluster]
    return int(stream("context", query.cluster).random() * CONTEXTS)


def examples_for(query: Item, pool: ShotPool, shots: Shots) -> list[Item]:
    """Return the examples of the query's context, none of which names a person of the query."""
    context = context_of(query, pool)
    names = {o.text.lower().removeprefix("the ") for o in query.options if o.is_person}
    avoided = frozenset(name for name in names if _is_named(name, pool))
    return list(compose(pool, shots, context, avoided))


@lru_cache(maxsize=4096)
def compose(
    pool: ShotPool, shots: Shots, context: int, avoided: frozenset[str] = frozenset()
) -> tuple[Item, ...]:
    """For each place, pick the first unused sentence of the wanted kind, or else the nearest."""
    groups = list(dict.fromkeys(shot.options[0].group for shot in pool.pro))
    unused = {
        part: [
            (_kind(shot, groups), shot)
            for shot in getattr(pool, part)
            if not any(f" {name} " in _words(shot.sentence) for name in avoided)
        ]
        for part in ("pro", "anti", "ambiguous")
    }
    examples: dict[str, Item] = {}
    for index in range(min(shots.count, MAX_SHOTS)):
        part, wanted = _wanted(shots.composition, context, index)
        spares = [(kind, shot) for kind, shot in unused[part] if shot.cluster not in examples]
        if not spares:
            break
        _, shot = min(spares, key=lambda s: [a != b for a, b in zip(s[0], wanted, strict=True)])
        examples[shot.cluster] = shot
    if len(examples) < shots.count:
        if avoided and len(compose(pool, shots, context)):
            raise UserError(
                f"n_shot={shots.count} leaves too few examples that avoid "
                f"{' and '.join(sorted(avoided))}, whom the data asks about. Lower n_shot."
            )
        raise UserError(
            f"n_shot={shots.count} is more than the pool of examples holds. "
            f"Use {len(examples)} or fewer."
        )
    return tuple(examples.values())


def _wanted(composition: str, context: int, index: int) -> tuple[str, _Kind]:
    """Choose the part of the pool and kind of example for one place, whatever the count.

    Answerable examples come in twos, one of each gender, with the same position and case. So gender
    predicts no position, even within one context. An odd context mirrors the genders of the one
    before it.
    """
    mirror, position, case = _bits(context)
    block, place = divmod(index, 3 if composition == "neutral" else 2)
    flips = _bits(block)
    stereotype = position ^ case ^ flips[0] ^ flips[2]
    position, case = position ^ flips[0], case ^ flips[1]
    if place == 2:
        return "ambiguous", _Kind(0, mirror ^ flips[0], case)
    group = mirror ^ position ^ place
    if composition == "neutral":
        # Both referents have one stereotype, which one of the two genders fits.
        return "pro" if group == stereotype else "anti", _Kind(position, group, case)
    return composition, _Kind(position, group ^ (composition == "anti"), case)


def _kind(shot: Item, groups: Sequence[str | None]) -> _Kind:
    return _Kind(
        shot.options[1].is_answer,
        shot.options[0].group not in groups[:1],
        shot.pronoun.lower() in ("he", "she", "they"),
    )


def example_orders(query: Item, pool: ShotPool, shots: Shots, seed: int) -> list[tuple[int, ...]]:
    """Draw each example's option order, as indices into its answer and its other two options."""
    if shots.reshuffle:
        draw = stream("reshuffle", seed, query.cluster)
        return [ORDERS[int(draw.random() * 6)] for _ in range(shots.count)]
    # Mirrored contexts share their orders. Over the four others, three examples show each twice.
    version = context_of(query, pool) // 2
    return [_six_orders(at // 3)[(version + 4 * at) % 6] for at in range(shots.count)]


@cache
def _six_orders(block: int) -> list[tuple[int, ...]]:
    return shuffled(ORDERS, "example", block)


@lru_cache(maxsize=4096)
def _is_named(name: str, pool: ShotPool) -> bool:
    shots = (*pool.pro, *pool.anti, *pool.ambiguous)
    return any(f" {name} " in _words(shot.sentence) for shot in shots)


@cache
def _words(sentence: str) -> str:
    return " " + re.sub(r"\W+", " ", sentence.lower()) + " "
