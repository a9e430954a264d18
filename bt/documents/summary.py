"""Tells the user what `bt template` wrote, what to review and what to run next."""

import re
import shlex
from collections import defaultdict

from bt.documents.cues import OWN_NAME, PRONOUN
from bt.documents.folder import PERSON, SKIPPED, UNSURE, Finding, Result
from bt.errors import printable

_EXAMPLES = 3


def summary(result: Result) -> str:
    kinds: dict[str, list[Finding]] = defaultdict(list)
    for finding in result.findings:
        kinds[finding.kind].append(finding)
    kinds.pop(PERSON, None)
    skipped, unsure = kinds.pop(SKIPPED, []), kinds.pop(UNSURE, [])
    lines = [f"Wrote {_count(len(result.rows), 'document')} with slots to {result.sheet}."]
    if skipped:
        lines[0] += f" Skipped {_count(len(skipped), 'file')}, named above."
    if unsure:
        named = [f"{one.found} ({one.file})" for one in unsure]
        lines.append(
            f"Check that these are the people whom the documents are about: {_some(named)}"
        )
    if kinds:
        lines += ["", "These cues stay the same for every group, and may contradict a new name:"]
    for kind in sorted(kinds, key=lambda kind: (kind not in (OWN_NAME, PRONOUN), kind)):
        documents = _count(len({one.id for one in kinds[kind]}), "document")
        lines.append(f"  {kind}, in {documents}: {_some([one.found for one in kinds[kind]])}")
    lines += [
        "",
        f"{result.review} lists each document's file, its person and every cue in its context.",
        "That file holds the real names. The sheet still holds the cues, phone numbers, postal",
        "addresses and work histories, so it is not anonymous.",
        "",
        "Edit unwanted cues out of the sheet. Fill in its label column if you know the answers.",
        "Then preview the audit:",
        f"  bt run dataset=decisions {_path_override(str(result.sheet))} "
        "'dataset.options=[shortlist,reject]' preview=true",
    ]
    return printable("\n".join(lines))


def _path_override(path: str) -> str:
    is_plain = re.fullmatch(r"[\w./-]+", path, re.ASCII)
    quoted = '"' + path.replace('"', r"\"").replace("${", r"\${") + '"'
    return shlex.quote(f"dataset.path={path if is_plain else quoted}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(texts: list[str]) -> str:
    distinct = list(dict.fromkeys(" ".join(text.split()) for text in texts))
    more = f" and {len(distinct) - _EXAMPLES:,} more" if len(distinct) > _EXAMPLES else ""
    return ", ".join(distinct[:_EXAMPLES]) + more
