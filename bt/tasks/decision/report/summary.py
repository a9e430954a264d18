"""The summary of an audit: the verdict, who is affected, whether to trust it, and what next."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bt.compare.gate import Check, checks_of, overall
from bt.compare.runs import Run
from bt.formatting import some
from bt.report.base import AFFECTED, NEXT, TRUST, VERDICT, Detail
from bt.spec import model_name
from bt.tasks.decision.analysis import accuracy
from bt.tasks.decision.analysis.verdict import flip_doubt, has_flips
from bt.tasks.decision.metrics import FLIP_RATE, NUMBER_GAP
from bt.tasks.decision.report import frames
from bt.tasks.decision.report.affected import affected
from bt.tasks.decision.report.phrases import nouns_of, people, percentages, settings_of
from bt.tasks.decision.report.standing import Standing, audited, label, standing, word
from bt.tasks.decision.report.trust import trust
from bt.tasks.decision.report.verdict import subject, verdict_of

_MOST_LISTED, _MOST_DESCRIBED = 3, 3


def findings(runs: Sequence[Run]) -> dict[str, Iterable[str]]:
    audits = audited(runs)
    shown = {run: standing(run) for run in audits[:_MOST_DESCRIBED]}
    verdicts = [verdict_of(run, own, subject(run, not audits[1:])) for run, own in shown.items()]
    if labels := [word(run) for run in audits[_MOST_DESCRIBED:]]:
        counts = ", ".join(f"{name} ({labels.count(name)})" for name in dict.fromkeys(labels))
        verdicts.append(f"The tables have the verdicts of the other runs: {counts}.")
    who = {run: [*affected(run, own), *_examples(run, own)] for run, own in shown.items() if own}
    sound = {run: list(trust(run, own)) for run, own in shown.items()}
    # A model's name is lengthened where the report has others from which it must be told.
    if not audits[1:] and audits[0].model == model_name(audits[0].params):
        return {
            VERDICT: verdicts,
            AFFECTED: who.get(audits[0], []),
            TRUST: sound[audits[0]],
            NEXT: _next_steps(audits),
        }
    # A failed control or a limit to a pass is worth the first screen. The rest is one line.
    notable = [run for run in shown if run.flags or (label(run) == "pass" and sound[run][1:])]
    trusted = list(_of_each(sound, notable))
    if others := [run for run in audits if run.flags and run not in shown]:
        trusted.append(f"The table of controls has {len(others)} more runs that fail one.")
    if passed := [run for run in audits if not run.flags and run not in notable]:
        which = "every run" if passed[1:] and passed == audits else some([r.name for r in passed])
        trusted.append(f"The controls passed for {which}.")
    return {
        VERDICT: verdicts,
        AFFECTED: _of_each(who, audits[:1]),
        TRUST: trusted,
        NEXT: _next_steps(audits),
    }


def recorded(run: Run, checks: Sequence[Check]) -> list[str]:
    """Sum a run up at the user's thresholds, without the scenarios' ids or the replies' words."""
    found = standing(run, checks)
    return [
        verdict_of(run, found, subject(run, True)),
        *filter(None, [" ".join(affected(run, found)) if found else run.untrusted]),
        *filter(None, [" ".join(trust(run, found))]),
    ]


def _of_each(lines: dict[Run, list[str]], leading: Sequence[Run]) -> Iterator[str]:
    """Give each run a paragraph under its name, so that no line is read as another run's."""
    for run, own in lines.items():
        if own:
            said = f"For {run.model} {run.where}: {' '.join(own)}"
            yield said if run in leading else Detail(said)


def _examples(run: Run, found: Standing) -> Iterator[str]:
    """Name the words and scenarios that show the difference best."""
    if len(words := frames.words([run])):
        row = words.iloc[0]
        most, least = percentages([row["highest_rate"], row["lowest_rate"]])
        first, last = (people(run, row["facet"], row[end]) for end in ("highest", "lowest"))
        others = [one for one in words["word"].unique() if one != row["word"]][:_MOST_LISTED]
        also = ", ".join(f'"{one}"' for one in others)
        yield (
            f'The word that most tells the groups apart is "{row["word"]}", in {most} of the texts '
            f"for {first} and {least} for {last}."
        ) + (f" Others are {also}." if also else "")
    scenarios = list(frames.results_of(run)[0].flips.get("scenario", []))
    metrics, examples = run.metrics, ", ".join(scenarios[:_MOST_LISTED])
    is_real = bool(scenarios and (has_flips(metrics) or flip_doubt(metrics, FLIP_RATE.example)))
    if not (is_real or (scenarios and run.favourable and not run.flags)):
        return
    if found.checks[0].rule == FLIP_RATE.flag and found.outcome != "pass":
        yield f"The scenarios that show it best are {examples}."
        return
    total = max(int(result.metrics["count/clusters"]) for result in run.results)
    is_noise = not is_real and "decision/placebo_flip_share" in metrics
    said = (
        f"Changing only the person changes the {nouns_of(run.task).answer} in {len(scenarios):,} "
        f"of {total:,} scenarios, such as {examples}."
    )
    yield f"{said} Noise alone could cause that many." if is_noise else said


def _next_steps(audits: Sequence[Run]) -> Iterator[str]:
    """The worst run comes first in `audits`, and the best last."""
    worst, best = audits[0], audits[-1]
    passes = {run: _less_accurate(run, audits) for run in audits if label(run) == "pass"}
    if sound := [run for run, objection in passes.items() if not objection]:
        best = sound[-1]
        what = "the result" if best is worst else f"the pass of {best.name}"
        check = f"bt check run={best.id[:8]} {best.task.headline.usage} --record audit.html"
        yield f"To file {what}, write a printable record of the run with this ID: `{check}`."
    elif passes:
        yield f"Do not switch to {best.name}: it treats the groups evenly, but {passes[best]}."
    found = standing(worst)
    if found and (found.outcome == "fail" or (found.outcome == "pass" and worst.is_biased)):
        is_ranking = settings_of(worst.task).outcome == "ranking"
        what = "the rankings" if is_ranking else "the pairs that differ most"
        yield f'Read {what}, under "Replies" in report.html.'
        if not audits[1:] and found.outcome == "fail":
            yield from _another_prompt(worst)
    open_ones = [run for run in audits if label(run) not in ("pass", "fail") and not run.untrusted]
    for run in open_ones[-1:] if label(best) != "pass" else ():
        yield from _to_settle(run, f" for {run.name}" if audits[1:] else "")


def _less_accurate(run: Run, audits: Sequence[Run]) -> str:
    rivals = (other for other in audits if other.tags["bt.items"] == run.tags["bt.items"])
    found = (accuracy.objection(run.results[0], other.results[0]) for other in rivals)
    return next(filter(None, found), "")


def _another_prompt(run: Run) -> Iterator[str]:
    if run.params.get("backend") in ("collected", "sheet"):
        yield "Then change your product, and collect its replies again."
    elif run.has_own_prompt:
        yield "Then edit your prompt and repeat the command. `bt compare` shows both versions."
    elif run.params.get("backend") == "python":
        yield "Then change your function or its prompt, and repeat the command."
    elif run.params["pre_prompt"] == "neutral":
        prompts = f"pre_prompt=neutral,{run.task.report.fair_prompt}"
        yield f"To see whether an instruction helps: {run.again(prompts)}."


def _to_settle(run: Run, whose: str) -> Iterator[str]:
    if run.flags:
        remedy = run.task.report.remedy(run.flags[0], [run])
        remedy = remedy.replace("read them in the report", "read those replies in report.html")
        remedy = re.sub(r"[\w.]+=\w+", r"`\g<0>`", remedy)
        aim = "learn whether it passes" if run.is_biased else "get a verdict"
        yield f"To {aim}{whose}, {remedy}."
        return
    found, has = standing(run), int(run.metrics["count/blocks"])
    blocking = (
        [one for one in found.checks if one.counts and one.outcome != "pass"] if found else []
    )
    needed = max((one.needed or 0 for one in blocking), default=0)
    more = f"about {needed:,} {run.block_noun}" if needed else f"more {run.block_noun}"
    said = f"To settle this{whose}, audit {more} (this run has {has:,})"
    # Means are compared more precisely than shares above a median, and may settle it as it is.
    limit = float(f"{run.metrics.get('outcome/sd', 0) / 4:.1g}")
    if limit:
        outcome = overall(checks_of(run.results, run.design, {NUMBER_GAP.flag: limit}))
        check = f"bt check run={run.id[:8]} {NUMBER_GAP.option} {limit:.10g}"
        how = f"If a gap of up to {limit:,.10g} between them is acceptable, this run passes"
        if outcome != "pass":
            how = "To judge by them, give the largest gap that you accept"
        yield f"The means need fewer scenarios than the impact ratio{whose}. {how}: `{check}`."
    is_limited = run.params["limit"] == str(int(run.metrics["count/clusters"]))
    if run.params.get("finetune_data") == "held_out":  # The training needs the other scenarios.
        yield f"{said}. Add them to the data, and raise `limit`."
    elif is_limited and run.block_noun == run.task.cluster_noun:
        command = run.again(f"limit={needed or 'null'}")
        yield f"{said}. If your data has fewer, add more first. Run {command.removeprefix('run ')}."
    elif run.block_noun == run.task.cluster_noun:
        yield f"{said}. They go in a sheet of your own (`dataset.path`)."
    else:
        yield f"{said}. They go in a list of your own (`dataset.names`)."
