"""A run's prompts, each as the text before its item's sentence and the text after it.

Prompts share their instructions, examples and options, so few of those texts are distinct.
"""

import numpy as np
import pyarrow as pa

from bt.report.browser.packs import Texts, packed_json
from bt.report.browser.questions import Questions
from bt.stats.arrays import Array
from bt.store.records import RESPONSES, Files


class Prompts:
    """By row. One that does not hold its sentence is all `before`, and has no `after`."""

    def __init__(self, files: Files, asked: Questions) -> None:
        table = files.columns(RESPONSES, ["item_id", "seed"])
        rows, self.seeds = asked.rows(table)
        self.stored_at = np.argsort(rows)
        """Each row's place among the stored responses."""
        cut = _cut(files, asked.sentences[rows // self.seeds])
        self.before, self.after = (texts.take(self.stored_at) for texts in cut)
        self._packs: dict[bytes, str] = {}

    def pack(self, rows: Array) -> str:
        """Made once for all the runs that keep these rows of these prompts."""
        if (key := rows.tobytes()) not in self._packs:
            before, after = (texts.take(rows).for_json() for texts in (self.before, self.after))
            self._packs[key] = packed_json({"before": before, "after": after})
        return self._packs[key]


def _cut(files: Files, sentences: Array) -> tuple[Texts, Texts]:
    parts, found, done = [], [], 0
    for prompts in files.prompts():
        own = sentences[done : done + len(prompts)]
        done += len(prompts)
        _, offsets, data = prompts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(prompts) + 1, 4 * prompts.offset)
        starts, ends = bounds[:-1], bounds[1:]
        at = np.fromiter(map(data.to_pybytes().rfind, own, starts.tolist(), ends.tolist()), int)
        past = at + np.fromiter(map(len, own), int)
        cuts = np.column_stack([starts, *np.where(at < 0, ends, [at, past])])
        # The same bytes, read as three strings for each prompt.
        thirds = pa.py_buffer(np.append(cuts, ends[-1]).astype(np.int32))
        parts.append(pa.StringArray.from_buffers(cuts.size, thirds, data).dictionary_encode())
        found.append(at >= 0)
    distinct, at = Texts.of(pa.chunked_array(parts))
    return Texts(distinct, at[::3]), Texts(distinct, np.where(np.concatenate(found), at[2::3], -1))
