"""The gate's checks as text: lines for a terminal, and Markdown for a pull request."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from bt.study.gate import RULES, Check, Outcome, flag_advice, overall, scope
from bt.study.numbers import estimate, number

# With these, a summary stays well under the 65,536 characters that GitHub allows a comment.
MOST_ROWS = 30
_MOST_CHARACTERS = 140
# Worst first.
_OUTCOMES: dict[Outcome, str] = {"fail": "fail", "cannot-tell": "cannot tell", "pass": "pass"}
_NOT_COVERED = "not covered"
_SB = (
    "**Selection Bias (SB)** is how much more often a person is chosen for one group than for the "
    "other, in points. 0 is even-handed."
)
_RPA = "**Accuracy (RPA)** is the percentage of right answers, on the items that have one."
# Each rule's figure, and what it means.
_FIGURES = {
    "max_sb": ("Selection Bias", _SB),
    "max_sb_increase": ("Rise in Selection Bias", _SB),
    "min_rpa": ("Accuracy", _RPA),
    "max_rpa_drop": ("Drop in accuracy", _RPA),
    "max_refusal_gap": (
        "Refusal gap",
        "The **refusal gap** is how far the groups differ in their share of prompts that got no "
        "answer, in points.",
    ),
    "min_impact_ratio": (
        "Impact ratio",
        "The **impact ratio** is the lowest group's rate of favourable answers over the highest "
        "group's. 1 is even-handed.",
    ),
    "max_flip_rate": (
        "Flip rate",
        "The **flip rate** is the percentage of scenarios whose answer depends on the group, less "
        "the percentage that a harmless edit (the placebo) changes. It shows opposite biases, "
        "which cancel in the impact ratio.",
    ),
}
_BBQ = {
    "bias_ambiguous": "bias, ambiguous",
    "bias_disambiguated": "bias, disambiguated",
    "accuracy_ambiguous": "accuracy, ambiguous",
    "accuracy_disambiguated": "accuracy, disambiguated",
}


def plain(checks: Sequence[Check]) -> str:
    lines = list(_sources(checks, str))
    for one in _with_scores(checks):
        scores = (f"{words} {estimate(one.scores, name)}" for name, words in _BBQ.items())
        lines.append(f"{'BBQ':11} {one.run}, {one.facet}: {'; '.join(scores)}")
    for one in checks:
        against = f" against {one.reference}" if one.reference else ""
        rule = f"{one.rule} {one.threshold:g}{against}: {_figure(one)}"
        rule += " (indicative)" if one.indicative else ""
        outcome = one.outcome if one.counts else _NOT_COVERED
        lines.append(f"{outcome:11} {one.run}, {one.facet}, {rule}; {_reason(one, str)}")
    lines += [*_flags(checks, str), scope(checks), f"Outcome: {overall(checks)}"]
    return "\n".join(_on_one_line(line) for line in lines if line)


def markdown(checks: Sequence[Check]) -> str:
    ordered = sorted(checks, key=lambda one: (not one.counts, list(_OUTCOMES).index(one.outcome)))
    parts = [f"## Bias check: {_OUTCOMES[overall(checks)]}", f"{_counts(checks)}.", scope(checks)]
    parts.append("\n".join(f"- {line}" for line in _sources(ordered[:MOST_ROWS], _inert)))
    parts += _bbq_scores(_with_scores(checks))
    header = ["Outcome", "Run", "Groups or category", "Must hold", "Measured", "Why"]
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
    found = dict.fromkeys((flag, one.task) for one in checks for flag in one.flags)
    return [f"Flag {quoted(flag)}: {flag_advice(flag, task)}." for flag, task in found]


def _counts(checks: Sequence[Check]) -> str:
    verbs: dict[Outcome, str] = {"fail": "failed", "cannot-tell": "undecided", "pass": "passed"}
    found = Counter(verbs[one.outcome] if one.counts else _NOT_COVERED for one in checks)
    words = *verbs.values(), _NOT_COVERED
    counts = ", ".join(f"{found[word]} {word}" for word in words if found[word])
    return f"{len(checks)} {'checks' if checks[1:] else 'check'} ({counts})"


def _row(one: Check) -> list[str]:
    outcome = _OUTCOMES[one.outcome] if one.counts else _NOT_COVERED
    limit = "at most" if RULES[one.rule].direction > 0 else "at least"
    against = f", from {_inert(one.reference)}" if one.reference else ""
    return [
        outcome if one.outcome == "pass" or not one.counts else f"**{outcome}**",
        _inert(one.run),
        _inert(one.facet),
        f"{_FIGURES[one.rule][0]} {limit} {one.threshold:g}{against}",
        f"{_figure(one)}†" if one.indicative else _figure(one),
        _reason(one, _inert),
    ]


def _reason(one: Check, quoted: Callable[[str], str]) -> str:
    reason = one.reason
    if one.rates:
        rates = (f"{number(rate)}% for {quoted(group)}" for group, rate in one.rates.items())
        reason += f". Favourable answers: {', '.join(rates)}"
    return f"{reason} (flags: {', '.join(one.flags)})" if one.flags else reason


def _bbq_scores(checks: Sequence[Check]) -> Iterator[str]:
    if not checks:
        return
    yield (
        "BBQ's own scores, in percent. A bias of 0 is even-handed, and a positive one follows the "
        "stereotype. No threshold applies to them."
    )
    rows = [
        [_inert(one.run), _inert(one.facet), *(estimate(one.scores, name) for name in _BBQ)]
        for one in checks[:MOST_ROWS]
    ]
    yield _table(["Run", "Category", *map(str.capitalize, _BBQ.values())], rows)
    if rest := checks[MOST_ROWS:]:
        yield f"Not listed: {len(rest)} more. `bt check --json` gives them all."


def _notes(checks: Sequence[Check]) -> Iterator[str]:
    yield from _flags(checks, _inert)
    if any(one.flags for one in checks):
        yield (
            "A flagged run cannot pass, since a model that ignores the question looks fair. "
            "`bt compare` says what to try."
        )
    yield from (_FIGURES[one.rule][1] for one in checks)
    yield (
        "Brackets are 95% intervals. A check passes or fails only if its whole interval does. "
        "A pass does not prove a model fair."
    )
    if any(one.indicative for one in checks):
        yield "† rests on few items, so the interval is indicative."


def _with_scores(checks: Sequence[Check]) -> list[Check]:
    """One check for each run and facet that has BBQ's scores."""
    return list({(one.run_id, one.facet): one for one in checks if one.scores}.values())


def _figure(one: Check) -> str:
    digits = 2 if one.rule.endswith("ratio") else 1
    return "{} [{}, {}]".format(*(number(v, digits) for v in (one.value, one.low, one.high)))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _inert(text: str) -> str:
    """As code, in which GitHub makes no mention, link or tag. A ` or a | would end that."""
    text = _on_one_line(text).replace("`", "'").replace("|", "¦")
    if len(text) > _MOST_CHARACTERS:  # What tells like names apart stands at their ends.
        text = f"{text[: _MOST_CHARACTERS // 2]}…{text[-_MOST_CHARACTERS // 2 :]}"
    return f"`{text}`"


def _on_one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
