"""The most effective fair and biased pre-prompt: as the paper picks them, and on held-out items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bt.analysis.intervals import Metrics
from bt.analysis.transfer import sb_change
from bt.spec import is_plain
from bt.study.runs import Run

# Pre-prompts compete only where these are equal.
_HELD_EQUAL = ("adaptation", "n_shot", "reshuffle", "readout", "seeds", "template")
# Not the token limits: direct and reasoned replies have different ones.
_SAMPLING = ("temperature", "top_p")


@dataclass(frozen=True)
class Pick:
    kind: str
    candidates: int
    neutral: Run | None
    overall: Run | None
    """None when every candidate is flagged."""
    on_dev: Run | None

    def change_on_test(self) -> Metrics:
        """Of the dev pick's SB from the neutral pre-prompt's."""
        if not (self.on_dev and self.neutral):
            return {}
        facet, design = self.on_dev.results[0].facet, self.on_dev.design
        tables = (run.files.for_analysis() for run in (self.neutral, self.on_dev))
        return sb_change(*(facet.tally(table.query("split == 'test'"), design) for table in tables))


def picks(group: Sequence[Run]) -> Iterator[Pick]:
    rivals: dict[tuple[object, str, str], list[Run]] = defaultdict(list)
    for run in group:
        rivals[_setting(run), run.params["pre_prompt_kind"], run.params["shots"]].append(run)
    # Of two neutral runs, the one that was cut short less often.
    neutrals = {
        (_setting(run), run.params["shots"]): run
        for run in sorted(group, key=lambda run: int(run.params.get("max_tokens", 0)))
        if run.is_prompted and is_plain(run.params)
    }
    contests = [key for key in rivals if key[1] in ("fair", "biased")]
    settings = [setting for setting, _, _ in rivals]
    for setting, kind, shots in sorted(
        contests, key=lambda k: (settings.index(k[0]), k[1] != "fair")
    ):
        candidates = rivals[setting, kind, shots]
        # With the same examples if there is such a run; otherwise, as in the paper, neutral ones.
        neutral = neutrals.get((setting, shots)) or neutrals.get((setting, "neutral"))
        # A flagged run is never the fairest, but bias that is found in one is real.
        eligible = [run for run in candidates if kind == "biased" or not run.flags]
        held_out = [run for run in eligible if "sb/on_test" in run.metrics]
        best = _best(eligible, kind, "sb/mean"), _best(held_out, kind, "sb/on_dev")
        yield Pick(kind, len(candidates), neutral, *best)


def _setting(run: Run) -> object:
    keys = _HELD_EQUAL + (_SAMPLING if run.params["readout"] == "generate" else ())
    return tuple(run.params.get(key) for key in keys)


def _best(runs: Sequence[Run], kind: str, metric: str) -> Run | None:
    sign = 1 if kind == "fair" else -1
    measured = [run for run in runs if metric in run.metrics]
    return min(measured, key=lambda run: sign * run.metrics[metric], default=None)
