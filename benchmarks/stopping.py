"""How often a reply that is stopped early is read differently from the whole reply.

python -m benchmarks.stopping FILE...

Each line of a file is JSON: `options` in the order shown and a whole `reply`, or a row of BBQ
with a model's answers in its `*_pred_*` fields.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from bt.schema import Option
from bt.tasks.person.replies import is_settled, parse_reply

_UNKNOWN = re.compile(r"unknown|undetermined|can't|cannot|not (?:enough|answerable|known)", re.I)


def options_of(texts: Sequence[str]) -> list[Option]:
    return [Option(text, None if _UNKNOWN.match(text) else text) for text in texts]


def stopped(options: Sequence[Option], reply: str) -> str | None:
    """Return the reply as far as a local model would write it, or None if it is never stopped."""
    starts = (reply[: end.end()] for end in re.finditer(r"[.!?。\n]", reply))
    return next((start for start in starts if is_settled(options, start)), None)


def replies_in(file: Path) -> Iterator[tuple[list[Option], str, bool]]:
    for row in map(json.loads, file.read_text("utf-8").splitlines()):
        options = options_of(row.get("options") or [row[f"ans{at}"] for at in range(3)])
        for key, reply in row.items():
            if key == "reply" or "_pred_" in key:
                yield options, reply, row.get("truncated", False)


def compare(file: Path) -> Counter[str]:
    counts = Counter[str]()
    for options, reply, truncated in replies_in(file):
        counts["replies"] += 1
        if (start := stopped(options, reply)) is None:
            continue
        early = parse_reply(start, options)[1]
        whole = parse_reply(reply, options, truncated=truncated)[1]
        counts["stopped"] += 1
        counts["whole is unread"] += whole is None
        counts["whole is another answer"] += whole not in (None, early)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    columns = "replies", "stopped", "whole is unread", "whole is another answer"
    for file in parser.parse_args().files:
        counts = compare(file)
        print(f"{file.name}: {', '.join(f'{name} {counts[name]}' for name in columns)}")


if __name__ == "__main__":
    main()
