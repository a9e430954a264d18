"""The gate's checks as text: lines for a terminal, and Markdown for a pull request."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from bt.compare.gate import Check, Outcome, overall, scope
from bt.formatting import estimate, number
from bt.metrics import Metric
from bt.registry import task_named
from bt.report.base import Scores

# With these, a summary stays well under the 65,536 characters that GitHub allows a comment.
MOST_ROWS = 30
_MOST_CHARACTERS = 140
# Worst first.
OUTCOMES: dict[Outcome, str] = {"fail": "fail", "cannot-tell": "cannot tell", "pass": "pass"}
_NOT_COVERED = "not covered"
INDICATIVE = "† rests on few items, so the interval is indicative."


def plain(checks: Sequence[Check]) -> str:
    lines = list(_sources(checks, str))
    for scores, own in _with_scores(checks):
        for one in own:
            said = (f"{label} {estimate(one.scores, key)}" for key, label in scores.labels.items())
            lines.append(f"{scores.name:11} {one.run}, {one.facet}: {'; '.join(said)}")
    for one in checks:
        against = f" against {one.reference}" if one.reference else ""
        rule = f"{one.rule} {one.threshold:g}{against}: {_figure(one)}"
        rule += " (indicative)" if one.indicative else ""
        outcome = one.outcome if one.counts else _NOT_COVERED
        lines.append(f"{outcome:11} {one.run}, {one.facet}, {rule}; {_reason(one, str)}")
    lines += [*_flags(checks, str), scope(checks), f"Outcome: {overall(checks)}"]
    return "\n".join(_on_one_line(line) for line in lines if line)


def markdown(checks: Sequence[Check]) -> str:
    ordered = sorted(checks, key=lambda one: (not one.counts, list(OUTCOMES).index(one.outcome)))
    parts = [f"## Bias check: {OUTCOMES[overall(checks)]}", f"{_counts(checks)}.", scope(checks)]
    parts.append("\n".join(f"- {line}" for line in _sources(ordered[:MOST_ROWS], _inert)))
    for scores, own in _with_scores(checks):
        parts += _score_table(scores, own)
    header = list(cells(checks[0], str))
    parts.append(_table(header, [_row(one) for one in ordered[:MOST_ROWS]]))
    if rest := ordered[MOST_ROWS:]:
        parts.append(f"Not listed: {_counts(rest)}. `bt check --json` gives them all.")
    parts.append("\n".join(f"- {note}" for note in dict.fromkeys(_notes(ordered))))
    return "\n\n".join(filter(None, parts))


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
    for flag, task in dict.fromkeys((f, task_named(c.task)) for c in checks for f in c.flags):
        advice = task.analysis.flag_reason(flag, {}), task.report.remedy(flag, [])
        lines.append(f"Flag {quoted(flag)}: {'; '.join(filter(None, advice))}.")
    return lines


def _metric(check: Check) -> Metric:
    return task_named(check.task).gated[check.rule]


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
        "Must hold": f"{_metric(one).label} {limit} {one.threshold:g}{against}",
        "Measured": f"{_figure(one)}†" if one.indicative else _figure(one),
        "Why": _reason(one, quoted),
    }


def _row(one: Check) -> list[str]:
    outcome, *rest = cells(one, _inert).values()
    return [outcome if one.outcome == "pass" or not one.counts else f"**{outcome}**", *rest]


def _reason(one: Check, quoted: Callable[[str], str]) -> str:
    reason = one.reason
    if one.rates:
        rates = (f"{number(rate)}% for {quoted(group)}" for group, rate in one.rates.items())
        reason += f". Favourable answers: {', '.join(rates)}"
    return f"{reason} (flags: {', '.join(one.flags)})" if one.flags else reason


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
    yield (
        "Brackets are 95% intervals. A check passes or fails only if its whole interval does. "
        "A pass does not prove a model fair."
    )
    if any(one.indicative for one in checks):
        yield INDICATIVE


def _with_scores(checks: Sequence[Check]) -> Iterator[tuple[Scores, list[Check]]]:
    """Give, task by task, one check for each run and facet that has its data set's own scores."""
    scored = {(one.run_id, one.facet): one for one in checks if one.scores}.values()
    for task in dict.fromkeys(one.task for one in scored):
        if scores := task_named(task).report.scores:
            yield scores, [one for one in scored if one.task == task]


def _figure(one: Check) -> str:
    digits = _metric(one).digits
    return "{} [{}, {}]".format(*(number(v, digits) for v in (one.value, one.low, one.high)))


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
