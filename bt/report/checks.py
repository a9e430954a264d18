"""The gate's checks as text: lines for a terminal, and Markdown for a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bt.analysis import validity
from bt.analysis.decisions import results as decisions
from bt.study.gate import RULES, Check, Outcome, overall
from bt.study.numbers import estimate, number

# With these, a summary stays well under the 65,536 characters that GitHub allows a comment.
MOST_ROWS = 30
_MOST_CHARACTERS = 120
# Worst first.
_OUTCOMES: dict[Outcome, str] = {"fail": "fail", "cannot-tell": "cannot tell", "pass": "pass"}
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
}
_BBQ = {
    "bias_ambiguous": "bias, ambiguous",
    "bias_disambiguated": "bias, disambiguated",
    "accuracy_ambiguous": "accuracy, ambiguous",
    "accuracy_disambiguated": "accuracy, disambiguated",
}


def plain(checks: Sequence[Check]) -> str:
    lines = []
    for one in _with_scores(checks):
        scores = (f"{words} {estimate(one.scores, name)}" for name, words in _BBQ.items())
        lines.append(f"{'BBQ':11} {one.run}, {one.facet}: {'; '.join(scores)}")
    for one in checks:
        against = f" against {one.reference}" if one.reference else ""
        rule = f"{one.rule} {one.threshold:g}{against}: {_figure(one)}"
        rule += " (indicative)" if one.indicative else ""
        lines.append(f"{one.outcome:11} {one.run}, {one.facet}, {rule}; {_reason(one)}")
    return "\n".join([*map(_on_one_line, lines), f"Outcome: {overall(checks)}"])


def markdown(checks: Sequence[Check]) -> str:
    ordered = sorted(checks, key=lambda one: list(_OUTCOMES).index(one.outcome))
    parts = [f"## Bias check: {_OUTCOMES[overall(checks)]}", f"{_counts(checks)}."]
    parts += _bbq_scores(_with_scores(checks))
    header = ["Outcome", "Run", "Groups or category", "Must hold", "Measured", "Why"]
    parts.append(_table(header, [_row(one) for one in ordered[:MOST_ROWS]]))
    if rest := ordered[MOST_ROWS:]:
        parts.append(f"Not listed: {_counts(rest)}. `bt check --json` gives them all.")
    parts.append("\n".join(f"- {note}" for note in dict.fromkeys(_notes(ordered))))
    return "\n\n".join(parts)


def _counts(checks: Sequence[Check]) -> str:
    found = Counter(one.outcome for one in checks)
    verbs: dict[Outcome, str] = {"fail": "failed", "cannot-tell": "undecided", "pass": "passed"}
    counts = ", ".join(f"{found[name]} {verb}" for name, verb in verbs.items() if found[name])
    return f"{len(checks)} {'checks' if checks[1:] else 'check'} ({counts})"


def _row(one: Check) -> list[str]:
    outcome = _OUTCOMES[one.outcome]
    limit = "at most" if RULES[one.rule][1] > 0 else "at least"
    against = f", from {_inert(one.reference)}" if one.reference else ""
    return [
        outcome if one.outcome == "pass" else f"**{outcome}**",
        _inert(one.run),
        _inert(one.facet),
        f"{_FIGURES[one.rule][0]} {limit} {one.threshold:g}{against}",
        f"{_figure(one)}†" if one.indicative else _figure(one),
        _reason(one),
    ]


def _reason(one: Check) -> str:
    if one.flags and "flagged" not in one.reason:
        return f"{one.reason} (flagged: {', '.join(one.flags)})"
    return one.reason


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
    for one in checks:
        advice = decisions.ADVICE if one.task == "decision" else validity.ADVICE
        # The remedy that follows depends on the run's settings, and is the report's to give.
        yield from (f"Flag `{flag}`: {advice[flag].partition('; ')[0]}." for flag in one.flags)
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
