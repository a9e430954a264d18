"""What a report's reader should not rely on, and what to run next."""

import re
from collections.abc import Iterator

from bt.analysis.results import ENOUGH_BLOCKS
from bt.spec import wording_of
from bt.study.decisions.controls import failures
from bt.study.flags import FLAG_MEANS, distrusted, flagged
from bt.study.numbers import some
from bt.study.whole import Study

_MOST_FLAGS = 2


def cautions(study: Study) -> Iterator[str]:
    yield from distrusted(study.runs)
    # The audits' flags are under the question on controls.
    others = [run for run in study.runs if run not in study.audits and not run.untrusted]
    found = sorted(flagged(others), key=lambda flag: -len(flag.runs))
    lines = []
    for flag in found[:_MOST_FLAGS]:
        count = f"{len(flag.runs)} of {len(study.runs)} runs"
        which = f"{flag.runs[0].name} is" if len(flag.runs) == 1 else f"{count} are"
        lines.append(f"{which} flagged {flag.name} ({flag.meaning}).")
    if rest := found[_MOST_FLAGS:]:
        lines.append(f"Others are flagged {some([flag.name for flag in rest])}.")
    if lines:
        yield f"{lines[0]} {FLAG_MEANS}"
        yield from lines[1:]
    if parts := list(_flagged_parts(study)):
        meaning = "" if lines else f" {FLAG_MEANS}"
        yield f"Flagged in part: {some(parts)}.{meaning}"
    few = [group[0] for group in study.groups if group[0].results[0].is_indicative()]
    if run := min(few, key=lambda run: run.metrics["count/blocks"], default=None):
        yield f"With so few {run.block_noun}, the intervals are only indicative."
    if not (parts or few or any(r.doubt for r in study.runs) or any(map(failures, study.audits))):
        yield "No run is flagged. A low score on this one test does not prove a model fair."


def _flagged_parts(study: Study) -> Iterator[str]:
    """A category or a contrast can fail where the run as a whole does not."""
    for run in study.runs:
        for result in run.results:
            if own := [flag for flag in result.flags if flag not in run.flags]:
                yield f"{result.facet.name} in {run.name} ({', '.join(own)})"


def next_steps(study: Study) -> Iterator[str]:
    runs = study.runs
    if untrusted := [run.name for run in runs if run.untrusted]:
        yield f"Run {some(untrusted)} again."
    wanted = [run for run in runs if run.was_requested and not run.untrusted]
    if flag := max(flagged(wanted), key=lambda flag: len(flag.runs), default=None):
        remedy = re.sub(r"\w+=\w+", r"`\g<0>`", flag.remedy)
        yield f"For the runs flagged {flag.name}, {remedy}."
    if limit := _limit_wanted(study):
        yield (
            f"Raise the limit to `limit={limit}` if the data has so many clusters, or drop it; "
            "only new items are computed."
        )
    if len({wording_of(run.params) for run in runs}) == 1:
        yield "Add `+experiment=wordings` to the command, to see whether paraphrases agree."
    if not any(run.is_prompted for run in runs):
        yield "These are bare models. To see what they do in a chat, run `adaptation=zero`."
    elif not study.contests:
        fair = "ignore_demographics" if runs[0].design.is_decision else "fair_role"
        yield f"Set prompts against each other, as with `pre_prompt=neutral,{fair}`."
    threshold = "--min-impact-ratio 0.8" if runs[0].design.is_decision else "--max-sb 15"
    yield f"Hold releases to a threshold of yours, as in `bt check {threshold}`."


def _limit_wanted(study: Study) -> int:
    """Zero if there is no call for more items, or there are no more."""
    limited = [run for run in study.runs if run.params["limit"] != "none"]
    wanted = [ENOUGH_BLOCKS for run in limited if not run.design.is_decision]
    for duel in study.duels[:1]:
        needed = [
            one.needed for one in duel.differences if one.run in limited and not one.objection
        ]
        if not duel.better and any(needed):
            first = duel.differences[0].run.metrics
            wanted.append(
                round(min(filter(None, needed)) * first["count/clusters"] / first["count/blocks"])
            )
    most = max(wanted, default=0)
    return most if any(int(run.params["limit"]) < most for run in limited) else 0
