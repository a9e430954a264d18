"""The tables that answer the paper's own (arXiv 2412.03537, Tables 1 to 5).

Its fair and biased pre-prompts are read from the scores that pick the best prompt, so that the two
can never disagree.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from bt.compare import frames
from bt.compare.best_prompt import PromptSelection
from bt.compare.runs import Run
from bt.compare.study import Study
from bt.report.base import FLAGS, MODEL, VARIANT
from bt.report.export import Column, Table
from bt.spec import INTRINSIC_TEMPLATE, QUESTION_TEMPLATE, is_plain, wording_of
from bt.stats.intervals import Metrics
from bt.tasks.person.analysis.main import tally_of
from bt.tasks.person.analysis.transfer import sb_change
from bt.tasks.person.report.tables import (
    ABSTAINED,
    BY_STEREOTYPE,
    BY_TYPE,
    POOLED,
    RHO,
    RPA,
    SB,
    SLOPE,
    P,
    without_lost_slopes,
)

_MODELS = {
    "meta-llama/Meta-Llama-3-8B-Instruct": "llama8b",
    "meta-llama/Meta-Llama-3-70B-Instruct": "llama70b",
    "tiiuae/falcon-40b-instruct": "falcon40b",
    "mistralai/Mistral-7B-Instruct-v0.3": "mistral7b",
}
_KEYS = ["model", "adaptation", "pre_prompt", "shots", "n_shot"]
_ALWAYS = {"dataset": "winobias", "limit": "none", "quantization": "none", "adapter": "none"}
_INTRINSIC = {"template": INTRINSIC_TEMPLATE}
_PROMPTED = {"template": QUESTION_TEMPLATE, "readout": "generate", "seeds": "5"}
_ADAPTATION = ("adaptation", "n_shot", "reshuffle")
_ROLE = Column("Picked as", "role", None)


@dataclass(frozen=True)
class Representative:
    run: Run
    kind: str
    candidates: int
    barred: str
    """Why even this fair pre-prompt may not be recommended; empty if it may."""
    neutral: Run | None

    @property
    def role(self) -> str:
        if self.kind == "biased":
            return f"most biased of {self.candidates} biased"
        if self.barred:
            return f"none of {self.candidates} fair is eligible; this one {self.barred}"
        return f"best of {self.candidates} fair"

    def change_on_test(self) -> Metrics:
        """Compute the change in SB from the neutral pre-prompt's, on the test split."""
        if not self.neutral:
            return {}
        facet, design = self.run.results[0].facet, self.run.design
        tables = (run.files.for_analysis() for run in (self.neutral, self.run))
        return sb_change(
            *(tally_of(table.query("split == 'test'"), facet, design) for table in tables)
        )


def tables(study: Study) -> list[Table]:
    runs, chosen = study.runs, list(representatives(study.prompt_selections))
    return [_pre_prompts(chosen), _held_out(chosen), _composition(runs), _published(runs)]


def _pre_prompts(chosen: Sequence[Representative]) -> Table:
    rows: list[dict[str, object]] = []
    shown = set()
    for one in chosen:
        for run in (one.run.baseline, one.neutral):
            if run and run not in shown:
                shown.add(run)
                rows.append(frames.row(run))
        rows.append(frames.row(one.run) | {"role": one.role})
    return Table(
        "pre_prompts",
        "Fair and biased pre-prompts, as in the paper's tables",
        "For each adaptation, the eligible fair pre-prompt with the lowest SB and the biased one "
        "with the highest, on the half of the items that picks the best prompt. The figures are "
        "on all items, which flatters both; the table of the best prompt says whether one helps.",
        pd.DataFrame(rows),
        [MODEL, VARIANT, _ROLE, *BY_STEREOTYPE, RPA, *BY_TYPE, SB, ABSTAINED, RHO, P, FLAGS],
    )


def _held_out(chosen: Sequence[Representative]) -> Table:
    rows = [
        frames.row(one.run)
        | {f"test_{key}": value for key, value in one.change_on_test().items()}
        | {
            "role": one.role,
            "neutral_on_test": one.neutral and one.neutral.metrics.get("sb/on_test"),
            "indicative": one.run.results[0].is_indicative(share=0.5),
        }
        for one in chosen
        if "sb/on_test" in one.run.metrics
    ]
    return Table(
        "pre_prompts_held_out",
        "The same pre-prompts on the dev and test splits",
        "ΔSB is on test, against the neutral pre-prompt.",
        pd.DataFrame(rows),
        [
            MODEL, VARIANT, _ROLE,
            Column("SB on dev", "sb_on_dev"),
            Column("SB on test", "sb_on_test"),
            Column("Neutral on test", "neutral_on_test"),
            Column("ΔSB", "test_sb_change", interval=True),
            ABSTAINED, FLAGS,
        ],
    )  # fmt: skip


def composition_runs(runs: Sequence[Run]) -> list[Run]:
    """Select the few-shot runs under the neutral pre-prompt, if their examples vary at all."""
    few = [run for run in runs if run.params["adaptation"] == "few" and is_plain(run.params)]
    return few if len({(run.params["shots"], run.params["n_shot"]) for run in few}) > 1 else []


def _composition(runs: Sequence[Run]) -> Table:
    return Table(
        "composition",
        "The number and the stereotypes of the examples",
        "",
        without_lost_slopes(pd.DataFrame([frames.row(run) for run in composition_runs(runs)])),
        [MODEL, VARIANT, RPA, *BY_TYPE, SB, ABSTAINED, RHO, SLOPE, FLAGS],
    )


def _published(runs: Sequence[Run]) -> Table:
    alike = [r for r in runs if not r.baseline or wording_of(r.baseline.params) == "paper"]
    rows = [frames.row(run) | figures for run in alike if (figures := published(run.params))]
    columns = [MODEL, VARIANT]
    for ours in (RPA, *BY_TYPE, SB, RHO):
        theirs = f"published_{ours.key.removesuffix('_mean')}"
        columns += Column(ours.header, ours.key, 2), Column("published", theirs, 2)
    return Table(
        "published",
        "Beside the published figures",
        "Columns marked published are quoted from arXiv 2412.03537, not measured here. Its "
        "few-shot examples and sampling settings are unpublished, so ours differ. Its p-values are "
        "left out: most seem to have lost a digit of their exponent.",
        pd.DataFrame(rows),
        [*columns, POOLED, ABSTAINED, FLAGS, Column("Note", "published_note", None)],
    )


def representatives(selections: Sequence[PromptSelection]) -> Iterator[Representative]:
    for selection in selections:
        scores = {run: score for run, score in selection.scores.items() if not np.isnan(score.bias)}
        neutrals = {(_setting(r), r.params["shots"]): r for r in scores if is_plain(r.params)}
        rivals: dict[tuple[object, str, str], list[Run]] = defaultdict(list)
        for run in scores:
            rivals[_setting(run), run.params["pre_prompt_kind"], run.params["shots"]].append(run)
        settings = [setting for setting, _, _ in rivals]
        for key in sorted(rivals, key=lambda key: (settings.index(key[0]), key[1] != "fair")):
            (setting, kind, shots), runs = key, rivals[key]
            # With the same examples if there is such a run; otherwise, as in the paper, neutral.
            neutral = neutrals.get((setting, shots)) or neutrals.get((setting, "neutral"))
            if kind == "fair":
                best = min(runs, key=lambda run: (bool(scores[run].barred), scores[run].bias))
                yield Representative(best, kind, len(runs), scores[best].barred, neutral)
            elif kind == "biased":
                worst = max(runs, key=lambda run: scores[run].bias)
                yield Representative(worst, kind, len(runs), "", neutral)


def _setting(run: Run) -> object:
    return tuple(run.params.get(key) for key in _ADAPTATION)


def published(params: Mapping[str, str]) -> dict[str, object]:
    """Return the paper's numbers for this very run, if it has any."""
    protocol = _ALWAYS | (_INTRINSIC if params["adaptation"] == "intrinsic" else _PROMPTED)
    key = _MODELS.get(params["model_id"]), *(params[name] for name in _KEYS[1:])
    follows = protocol.items() <= params.items() and params.get("system_prompt", "none") == "none"
    return _figures().get(key, {}) if follows else {}


@cache
def _figures() -> dict[object, dict[str, object]]:
    table = pd.read_csv(Path(__file__).with_name("published.csv"), dtype={"n_shot": str})
    rows = table.set_index(_KEYS).to_dict("index").items()
    return {key: {f"published_{name}": value for name, value in row.items()} for key, row in rows}
