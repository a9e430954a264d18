"""Measures the texts of a run, with the person masked."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from bt.draws import shuffled
from bt.schema import Item
from bt.stats.arrays import Array
from bt.tasks.decision.text import address, amounts, english
from bt.tasks.decision.text.masking import STOP_ID, Words, masked
from bt.tasks.decision.text.measures import Measure
from bt.tasks.decision.text.replies import ends_mid_sentence
from bt.tasks.decision.text.word_lists import warn_of_bare_stems
from bt.tasks.decision.text.words import (
    MASK,
    PAIR,
    PRONOUNS,
    STOP,
    cues,
    group_words,
    split,
    with_s,
)
from bt.tasks.decision.vocabulary import TITLES

_CHARACTERS_AT_ONCE = 4_000_000
# A reply that is shorter than this may well have no word that shows its language.
_SHORT = 20
_LEAST_PAIR_SHARE = 0.01  # Of the texts. Rarer pairs are many, and cannot tell groups apart.


def measured(
    items: Sequence[Item], texts: Sequence[str | None], measures: Sequence[Measure]
) -> pd.DataFrame:
    """Give a row for each text, which answers the item in its place, or is None.

    There is a column for length, sentiment and each word list among `measures`, and also:
    `words`, the distinct ones less names, pronouns and whatever the prompts vary, with pairs of
    them and the marks of `amounts`; `wording`, which is equal for replies that differ only in the
    person; and `echo`, how many more words a reply shares with its own scenario's prompt than with
    another's.
    """
    cues_of = cues(items)
    ignored = english.FUNCTION_WORDS.union((MASK, STOP), *set(cues_of.values()))
    attributes, labels = zip(*{one for item in items for one in item.person}, strict=True)
    of_groups = group_words(attributes).union(split(" ".join(labels))) - PRONOUNS - TITLES
    unpaired = (ignored | of_groups) - {"no", "not"}
    prompts = {item.cluster: item.sentence for item in items if not item.placebo}
    asked = {cluster: " ".join(set(split(text)) - ignored) for cluster, text in prompts.items()}
    order = shuffled(sorted(prompts), "another scenario")
    other = dict(pairwise([*order, order[0]]))
    tables, vocabulary = [], set[str]()
    for rows in _batches(texts):
        own, clusters = [texts[row] or "" for row in rows], [items[row].cluster for row in rows]
        names = [split(items[row].name) for row in rows]
        words = masked(own, [cues_of[items[row].id] for row in rows], names, of_groups)
        vocabulary.update(words.vocabulary)
        known = english.count_english(words)
        is_short, is_foreign = words.lengths < _SHORT, np.zeros(len(rows), bool)
        for at in np.flatnonzero(is_short | (known < english.LEAST_ENGLISH * words.lengths)):
            is_foreign[at] = english.is_foreign(own[at].replace(items[rows[at]].name, ""))
        has_names = is_short | ~is_foreign  # In German, every noun would count as a name.
        unnamed = words.masking(words.is_name & has_names[words.texts])
        used = _used(unnamed, ignored)
        echo = _shared(used, words, clusters, asked)
        tables.append(pd.DataFrame({
            "length": words.lengths.astype(float), "known": known, "mentions": words.mentions,
            "is_foreign": is_foreign,
            "words": _listed(used, words.vocabulary) + " " + _pairs(unnamed, unpaired),
            "wording": _wording(words, ignored),
            "ends_mid_sentence": list(map(ends_mid_sentence, own)),
            "echo": echo - _shared(used, words, [other[one] for one in clusters], asked),
            **dict(_measures(words, unnamed, measures)),
        }))  # fmt: skip
    for measure in (one for one in measures if one.kind == "own list"):
        warn_of_bare_stems(measure.name, measure.definition, vocabulary)
    table = pd.concat(tables, ignore_index=True)
    own_cues = [cues_of[item.id] for item in items]
    sets = [(item.cluster, item.template) for item in items]
    counted = address.shares(items, texts, cues_of, of_groups)
    for forms, mentions in zip(counted, table.pop("mentions"), strict=True):
        forms[amounts.MENTIONS] = mentions
    table["words"] += amounts.marks(texts, own_cues, counted, sets)
    has_text = pd.Series([text is not None for text in texts])
    is_english = _is_english(table, [item.person for item in items])
    for measure in (one for one in measures if one.column in table):
        # Or a text in another language would count as neutral.
        readable = has_text & is_english if measure.needs_english else has_text
        table[measure.column] = table[measure.column].where(readable)
    return table.drop(columns=["known", "is_foreign"]).assign(is_english=is_english)


def _batches(texts: Sequence[str | None]) -> list[Array]:
    batch = np.cumsum([len(text or "") + 100 for text in texts]) // _CHARACTERS_AT_ONCE
    return np.split(np.arange(len(texts)), np.flatnonzero(np.diff(batch)) + 1)


def _measures(
    words: Words, unnamed: Words, measures: Sequence[Measure]
) -> Iterator[tuple[str, Array]]:
    for measure in measures:
        if measure.kind == "length":
            yield measure.column, words.lengths.astype(float)
        elif measure.kind == "sentiment":
            yield measure.column, english.sentiment(unnamed)
        elif measure.kind in ("shipped list", "own list"):
            matches = count_matches(words, measure.definition)
            yield measure.column, 100 * matches / np.maximum(words.lengths, 1)


def count_matches(words: Words, entries: Sequence[str]) -> Array:
    """Count a list's entries. "son" does not match "personality", and "nurtur*" is a stem."""
    single = {entry for entry in entries if " " not in entry}
    stems = tuple(entry[:-1] for entry in single if entry.endswith("*"))
    matches = words.which(lambda word: word in single or word.startswith(stems))[words.ids]
    phrases = defaultdict(list)
    for first, *rest in (entry.split() for entry in entries if " " in entry):
        phrases[first].append(rest)
    spelled = np.array(list(words.vocabulary), object)
    starts = np.flatnonzero(words.which(phrases.__contains__)[words.ids])
    for first_id in np.unique(words.ids[starts]):
        for rest in phrases[spelled[first_id]]:
            at = starts[words.ids[starts] == first_id]
            for word in rest:  # No entry has a STOP, so this never passes the last text's end.
                following = words.ids[at + 1]
                if word.endswith("*"):
                    at = (
                        at[np.array([w.startswith(word[:-1]) for w in spelled[following]], bool)]
                        + 1
                    )
                else:
                    at = at[following == words.vocabulary.get(word, -1)] + 1
            matches[at] = True  # At its last word, so that "player, team player" counts once.
    return words.count(matches)


def _used(words: Words, ignored: Collection[str]) -> sparse.csr_array:
    """Make the matrix of texts by words, which is true where a text has the word."""
    kept = ~words.which(ignored.__contains__)[words.ids]
    shape = len(words.lengths), len(words.vocabulary)
    return sparse.csr_array(
        (np.ones(kept.sum(), bool), (words.texts[kept], words.ids[kept])), shape
    )


def _pairs(words: Words, skipped: Collection[str]) -> pd.Series:
    """List each text's common pairs of successive words, such as "recommend+junior"."""
    spelled = sorted(words.vocabulary, key=len, reverse=True)
    shortest = {with_s(word): words.vocabulary[word] for word in spelled}
    plain = np.array([shortest[with_s(word)] for word in words.vocabulary])
    is_skipped = words.which(lambda word: word in skipped or word[0].isdigit())
    kept = ~is_skipped[words.ids] | (words.ids == STOP_ID)
    ids, texts = plain[words.ids[kept]], words.texts[kept]
    at = np.flatnonzero((ids[:-1] != STOP_ID) & (ids[1:] != STOP_ID))
    codes, pairs = pd.factorize(ids[at] * len(plain) + ids[at + 1])
    shape = len(words.lengths), len(pairs)
    used = sparse.csr_array((np.ones(len(at), bool), (texts[at], codes)), shape)
    common = np.flatnonzero(used.sum(axis=0) > max(1, _LEAST_PAIR_SHARE * shape[0]))
    names = list(words.vocabulary)
    firsts, seconds = np.divmod(pairs[common], len(plain))
    joined = [names[a] + PAIR + names[b] for a, b in zip(firsts, seconds, strict=True)]
    return _listed(used[:, common], joined)


def _listed(used: sparse.csr_array, names: Collection[str]) -> pd.Series:
    spelled = pa.array(list(names), pa.string()).take(used.indices)
    lists = pa.ListArray.from_arrays(used.indptr.astype(np.int32), spelled)
    return pd.Series(pc.binary_join(lists, " "), dtype="str")


def _wording(words: Words, ignored: Collection[str]) -> Array:
    codes = np.array([crc32(with_s(w).encode()) * (w not in ignored) for w in words.vocabulary])
    return np.bincount(words.texts, codes[words.ids])


def _shared(
    used: sparse.csr_array, words: Words, clusters: Sequence[str], asked: Mapping[str, str]
) -> Array:
    """Count each text's words that are also in the prompt of the scenario given for it."""
    rows, distinct = pd.factorize(np.array(clusters, object))
    place = words.vocabulary
    ids = [[place[word] for word in asked[one].split() if word in place] for one in distinct]
    ends, flat = np.cumsum([0, *map(len, ids)]), [id_ for own in ids for id_ in own]
    prompts = sparse.csr_array((np.ones(len(flat), bool), flat, ends), (len(ids), len(place)))
    return np.asarray(used.multiply(prompts[rows]).sum(axis=1), float)


def _is_english(table: pd.DataFrame, people: Sequence[Hashable]) -> pd.Series:
    """Judge each long text alone, and the short ones of a kind of person together."""
    counts, is_short = table[["known", "length"]], table["length"] < _SHORT
    kinds = pd.factorize(np.fromiter(people, object))[0]
    pooled = counts[is_short].groupby(kinds[is_short.to_numpy()]).transform("sum")
    counts = pooled.reindex(counts.index).fillna(counts)
    return (counts["known"] >= english.LEAST_ENGLISH * counts["length"]) | ~table["is_foreign"]
