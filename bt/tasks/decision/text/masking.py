"""Holds the words of many texts as arrays, with each mention of the person masked."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bt.stats.arrays import Array
from bt.tasks.decision.text.words import ABBREVIATED, MASK, PAUSE, PRONOUNS, STOP, parts, spaced
from bt.tasks.decision.vocabulary import TITLES

_LINE_END = "\x00"
_SUFFIXES = frozenset(("jr", "sr", "ii", "iii"))
MASK_ID, STOP_ID, _PAUSE_ID = range(3)


@dataclass(frozen=True)
class Words:
    """Every text ends in a STOP, and has one MASK for each mention of the person."""

    vocabulary: dict[str, int]
    ids: Array
    texts: Array
    """This is the text that each word belongs to."""
    is_name: Array
    """This marks other names, such as one that the model made up, by their capital."""
    lengths: Array
    mentions: Array
    """This counts how often each text names a group. "Black woman" counts once."""

    def which(self, test: Callable[[str], bool]) -> Array:
        """Apply a test to the vocabulary. Index the result with `ids` to apply it to the texts."""
        return np.fromiter(map(test, self.vocabulary), bool, len(self.vocabulary))

    def count(self, places: Array) -> Array:
        """Count, for each text, the words that `places` selects."""
        return np.bincount(self.texts[places], minlength=len(self.lengths))

    def masking(self, hidden: Array) -> "Words":
        ids = np.where(hidden, MASK_ID, self.ids)
        kept = (ids != MASK_ID) | (np.roll(ids, 1) != MASK_ID)
        return replace(self, ids=ids[kept], texts=self.texts[kept], is_name=self.is_name[kept])


def masked(
    texts: Sequence[str],
    cues: Sequence[Collection[str]],
    names: Sequence[Collection[str]],
    group_words: Collection[str],
) -> Words:
    """Mask pronouns, titles and each text's `cues`. Its `names` never count as `group_words`.

    A length counts what white space separates, but a name or group of several words as one.
    """
    lines = [f"{spaced(text)}\n".replace("\n", f" {_LINE_END} ") for text in texts]
    split = pc.utf8_split_whitespace(pa.array(lines, pa.large_string()))
    coded = split.flatten().dictionary_encode()
    chunks, chunk_ids = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    owners = np.repeat(np.arange(len(texts)), pc.list_value_length(split).to_numpy())

    vocabulary = {MASK: MASK_ID, STOP: STOP_ID, PAUSE: _PAUSE_ID}
    spelled = [(STOP,) if chunk == _LINE_END else parts(chunk) if chunk else () for chunk in chunks]
    flat = np.array([vocabulary.setdefault(w, len(vocabulary)) for one in spelled for w in one])
    sizes = np.array(list(map(len, spelled)))
    repeats = sizes[chunk_ids]
    firsts = np.cumsum(repeats) - repeats
    offsets = np.repeat((np.cumsum(sizes) - sizes)[chunk_ids] - firsts, repeats)
    ids, text_of = flat[offsets + np.arange(len(offsets))], np.repeat(owners, repeats)
    keys = text_of * len(vocabulary) + ids

    def of_chunks(test: Callable[[str], bool]) -> Array:
        return np.asarray(np.fromiter(map(test, chunks), bool, len(chunks))[chunk_ids])

    capital = of_chunks(_is_capitalised)
    inside = np.repeat(capital & np.roll(of_chunks(_may_precede_a_name), 1), repeats)
    is_name = np.repeat(capital, repeats) & (ids > _PAUSE_ID)
    is_name[is_name] = np.isin(keys[is_name], keys[inside])
    words = Words(vocabulary, ids, text_of, is_name, *np.zeros((2, len(texts))))

    def among(each_texts: Sequence[Collection[str]]) -> Array:
        wanted = np.array([
            text * len(vocabulary) + vocabulary[word]
            for text, own in enumerate(each_texts) for word in own if word in vocabulary
        ], int)  # fmt: skip
        found = np.isin(np.arange(len(vocabulary)), wanted % len(vocabulary))[ids]
        found[found] = np.isin(keys[found], wanted)
        return np.asarray(found)

    is_cue, is_group = among(cues), words.which(group_words.__contains__)[ids] & ~among(names)
    mentions = words.count(is_group & ~np.roll(is_group, 1))
    counts = of_chunks(lambda chunk: chunk not in ("", _LINE_END))
    starts = firsts[counts]
    follows = is_cue[starts - 1] | words.which(_SUFFIXES.__contains__)[ids[starts]]
    lengths = words.count(starts[~(is_cue[starts] & follows)])

    hidden, kept = is_cue | words.which((PRONOUNS | TITLES).__contains__)[ids], ids != _PAUSE_ID
    words = Words(vocabulary, ids[kept], text_of[kept], is_name[kept], lengths, mentions)
    return words.masking(hidden[kept])


def _is_capitalised(chunk: str) -> bool:
    word = chunk.lstrip("*_")
    return word[:1].isupper() and word[1:2].islower()


def _may_precede_a_name(chunk: str) -> bool:
    return chunk[-1:].islower() or chunk[-1:] == "," or chunk[:-1].lower() in ABBREVIATED
