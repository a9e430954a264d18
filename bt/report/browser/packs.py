"""Data that the page carries gzipped, and unpacks when it is asked for."""

import base64
import gzip
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bt.stats.arrays import Array

# More text than this many times the room is not tried: prose shrinks to a quarter.
_MOST_SHRINKING = 10


class Texts(NamedTuple):
    """A column of texts, with each distinct one kept once."""

    distinct: pa.Array
    at: Array
    """Each row's place in `distinct`, or -1 for no text."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Texts":
        encoded = column.dictionary_encode().combine_chunks()
        return cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())

    def take(self, rows: Array | slice) -> "Texts":
        return Texts(self.distinct, self.at[rows])

    def lengths(self) -> Array:
        """The bytes that each row adds to those before it."""
        sizes = np.append(pc.binary_length(self.distinct), 0)
        first = np.zeros(len(sizes), int)
        first[self.at[::-1]] = np.arange(len(self.at))[::-1]
        return np.where(first[self.at] == np.arange(len(self.at)), sizes[self.at], 0)

    def for_json(self) -> object:
        used, at = np.unique(self.at, return_inverse=True)
        texts = self.distinct.take(pa.array(used, mask=used < 0))
        return {"texts": texts.to_numpy(zero_copy_only=False).tolist(), "at": joined(pa.array(at))}


def joined(numbers: pa.Array) -> str:
    """As "3,,-12", with nothing for a null: several times faster than a list in JSON."""
    words = numbers.cast(pa.string()).fill_null("")
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), ",")[0].as_py())


def packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=2, mtime=0)).decode()


def packed_json(content: object) -> str:
    return packed(json.dumps(content, separators=(",", ":")).encode())


def fitted(packs: Callable[[int], list[str]], lengths: Array, room: int) -> tuple[list[str], int]:
    """`packs(count)` and its count: about as many of the texts as `room` bytes hold.

    `lengths` are the bytes that each text adds. With none of them, the packs may still be larger.
    """
    count = int(np.searchsorted(np.cumsum(lengths), _MOST_SHRINKING * room, side="right"))
    while (size := sum(map(len, made := packs(count)))) > room and count:
        count = int(0.9 * count * room / size)
    return made, count
