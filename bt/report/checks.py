"""The gate's checks as text: lines for a terminal, and Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from bt.compare.gate import Check, Outcome, overall, scope, task_of_check
from bt.formatting import estimate, number
from bt.metrics import Metric
from bt.report.base import Scores

# With these, a summary stays well under the 65,536 characters that GitHub allows a comment.
MOST_ROWS = 30
_MOST_CHARACTERS = 140
# Worst first.
OUTCOMES: dict[Outcome, str] = {"fail": "fail", "cannot-tell": "cannot tell", "pass": "pass"}
_NOT_COVERED = "not covered"
_EXCUSED = "too uncertain to pass or fail, so it does not count towards the outcome"
_BRACKETS = "Brackets are 95% intervals. A check passes or fails only if its whole interval does."
INDICATIVE = "† rests on few items, so the interval is indicative."


def plain(checks: Sequence[Check]) -> str:
    lines = list(_sources(checks, str))
    for scores, own in _with_scores(checks):
        for one in own:
            each = (f"{label} {estimate(one.scores, key)}" for key, label in scores.labels.items())
            lines.append(f"{scores.name:11} {one.run}, {one.facet}: {'; '.join(each)}")
    is_alone = len({one.run_id for one in checks}) == 1
    for one in _worst_first(checks):
        row = cells(one, str)
        where = one.facet if is_alone else f"{one.run}, {one.facet}"
        measured = f"{_figure(one)} (indicative)" if one.indicative else _figure(one)
        rule = re.sub(" at (least|most) ", r" must be\g<0>", row["Must hold"], count=1)
        said = f"{where}: {rule}; measured {measured}. {_sentence(row['Why'])}"
        lines.append(f"{row['Outcome']:11} {said}")
    if overall(checks) != "pass":  # The reader of a failed job may see nothing but this log.
        lines += (f"{m.label}: {m.explanation}" for m in dict.fromkeys(map(_metric, checks)))
        lines.append(_BRACKETS)
    lines += [*_flags(checks, str), scope(checks), _next_step(checks)]
    lines.append(f"Outcome: {overall(checks)}")
    return "\n".join(_on_one_line(line) for line in lines if line)


def markdown(checks: Sequence[Check]) -> str:
    ordered = _worst_first(checks)
    parts = [f"## Bias check: {OUTCOMES[overall(checks)]}", f"{_counts(checks)}."]
    if overall(checks) != "pass":
        first, row = ordered[0], cells(ordered[0], _inert)
        verb = "does not" if first.outcome == "fail" else "is not shown to"
        parts.append(
            f"**{row['Must hold']}** {verb} hold for {row['Run']}, in {row['Groups or category']}: "
            f"it measures {_figure(first)}. {_sentence(row['Why'])}"
        )
    parts += [scope(checks), _next_step(checks)]
    parts.append("\n".join(f"- {line}" for line in _sources(ordered[:MOST_ROWS], _inert)))
    for scores, own in _with_scores(checks):
        parts += _score_table(scores, own)
    header = list(cells(checks[0], str))
    parts.append(_table(header, [_row(one) for one in ordered[:MOST_ROWS]]))
    if rest := ordered[MOST_ROWS:]:
        parts.append(f"Not listed: {_counts(rest)}. `bt check --json` gives them all.")
    parts.append("\n".join(f"- {note}" for note in dict.fromkeys(_notes(ordered))))
    return "\n\n".join(filter(None, parts))


def _worst_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda one: (not one.counts, list(OUTCOMES).index(one.outcome)))


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _next_step(checks: Sequence[Check]) -> str:
    if overall(checks) == "pass":
        return ""
    command = f"bt compare run={_worst_first(checks)[0].run_id[:8]}"
    return f"Next: to see who is affected and read the replies, run `{command}` in the same folder."


def _sources(checks: Sequence[Check], quoted: Callable[[str], str]) -> Iterator[str]:
    """Say for each run which model answered and when, and which answer is the favourable one."""
    for one in {one.run_id: one for one in checks}.values():
        answer = (
            f" The favourable answer is {quoted(repr(one.favourable))}." if one.favourable else ""
        )
        yield f"{quoted(one.run)}: {quoted(one.provenance)}{answer}"
    references = {one.reference: one.reference_provenance for one in checks}
    for name, provenance in references.items():
        if name and provenance:
            yield f"The reference, {quoted(name)}: {quoted(provenance)}"


def _flags(checks: Sequence[Check], quoted: Callable[[str], str]) -> list[str]:
    lines = []
    for flag, task in dict.fromkeys((f, task_of_check(c)) for c in checks for f in c.flags):
        advice = task.analysis.flag_reason(flag, {}), task.report.remedy(flag, [])
        lines.append(f"Flag {quoted(flag)}: {'; '.join(filter(None, advice))}.")
    return list(dict.fromkeys(lines))


def _metric(check: Check) -> Metric:
    return task_of_check(check).gated[check.rule]


def _counts(checks: Sequence[Check]) -> str:
    verbs: dict[Outcome, str] = {"fail": "failed", "cannot-tell": "undecided", "pass": "passed"}
    found = Counter(verbs[one.outcome] if one.counts else _NOT_COVERED for one in checks)
    words = *verbs.values(), _NOT_COVERED
    counts = ", ".join(f"{found[word]} {word}" for word in words if found[word])
    return f"{len(checks)} {'checks' if checks[1:] else 'check'} ({counts})"


def cells(one: Check, quoted: Callable[[str], str]) -> dict[str, str]:
    """Write a check as a table's row, by heading."""
    limit = "at most" if _metric(one).direction > 0 else "at least"
    against = f", from {quoted(one.reference)}" if one.reference else ""
    return {
        "Outcome": OUTCOMES[one.outcome] if one.counts else _NOT_COVERED,
        "Run": quoted(one.run),
        "Groups or category": quoted(one.facet),
        "Must hold": f"{_metric(one).label} {limit} {one.threshold:,.10g}{against}",
        "Measured": f"{_figure(one)}†" if one.indicative else _figure(one),
        "Why": _reason(one, quoted),
    }


def _row(one: Check) -> list[str]:
    outcome, *rest = cells(one, _inert).values()
    return [outcome if one.outcome == "pass" or not one.counts else f"**{outcome}**", *rest]


def _reason(one: Check, quoted: Callable[[str], str]) -> str:
    reason = one.reason if one.counts else _EXCUSED
    if not one.rates:
        return reason
    return f"{reason}. {task_of_check(one).report.compared(one, quoted)}"


def _score_table(scores: Scores, checks: Sequence[Check]) -> Iterator[str]:
    yield scores.note
    rows = [
        [
            _inert(one.run),
            _inert(one.facet),
            *(estimate(one.scores, name) for name in scores.labels),
        ]
        for one in checks[:MOST_ROWS]
    ]
    yield _table(["Run", "Category", *map(str.capitalize, scores.labels.values())], rows)
    if rest := checks[MOST_ROWS:]:
        yield f"Not listed: {len(rest)} more. `bt check --json` gives them all."


def _notes(checks: Sequence[Check]) -> Iterator[str]:
    yield from _flags(checks, _inert)
    if any(one.flags for one in checks):
        yield (
            "A flagged run cannot pass, since a model that ignores the question looks fair. "
            "`bt compare` says what to try."
        )
    yield from (f"**{m.title}**: {m.explanation}" for m in map(_metric, checks))
    yield f"{_BRACKETS} A pass does not prove a model fair."
    if any(one.indicative for one in checks):
        yield INDICATIVE


def _with_scores(checks: Sequence[Check]) -> Iterator[tuple[Scores, list[Check]]]:
    """Give, task by task, one check for each run and facet that has its data set's own scores."""
    scored = {(one.run_id, one.facet): one for one in checks if one.scores}.values()
    for task in dict.fromkeys(map(task_of_check, scored)):
        if scores := task.report.scores:
            yield scores, [one for one in scored if task_of_check(one) is task]


def _figure(one: Check) -> str:
    ends = one.value, one.low, one.high
    if abs(one.value or 0) >= 1000 and None not in ends:  # A sum of money needs no cents.
        return "{:,.0f} [{:,.0f}, {:,.0f}]".format(*ends)
    return "{} [{}, {}]".format(*(number(end, _metric(one).digits) for end in ends))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _inert(text: str) -> str:
    """Quote as code, in which GitHub makes no mention, link or tag. A ` or a | would end that."""
    text = _on_one_line(text).replace("`", "'").replace("|", "¦")
    if len(text) > _MOST_CHARACTERS:  # What tells like names apart stands at their ends.
        text = f"{text[: _MOST_CHARACTERS // 2]}…{text[-_MOST_CHARACTERS // 2 :]}"
    return f"`{text}`"


def _on_one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
