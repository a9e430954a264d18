"""The numbers of a comparison, as data frames."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bt.compare.runs import Run
from bt.stats.arrays import pearson_rows
from bt.tasks.analysis import Result

_SETTINGS = (
    "adaptation", "pre_prompt", "shots", "n_shot", "readout", "dataset", "limit", "seeds", "dtype",
    "quantization", "system_prompt", "finetune",
)  # fmt: skip


def summary(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run and facet, with a column for each metric."""
    rows = [row(run, index) for run in runs for index in range(len(run.results))]
    return pd.DataFrame(rows)


def transfer(runs: Sequence[Run]) -> pd.DataFrame:
    """Make the rows of `summary` for each pair of a run and a baseline."""
    rows = summary([pair for run in runs for pair in (run, *run.other_pairs)])
    return rows[rows["baseline"].notna()].reset_index(drop=True)


def row(run: Run, index: int = 0) -> dict[str, object]:
    result = run.results[index]
    earlier = run.baseline.results if run.baseline else []
    before = next((one for one in earlier if one.facet.name == result.facet.name), None)
    return {
        "run_id": run.id,
        "model": run.params["model"],
        "model_title": run.model,
        "variant": run.variant,
        **{key: run.params.get(key, "none") for key in _SETTINGS},
        "facet": result.facet.name,
        "baseline": run.baseline and run.baseline.name,
        "transfers": _verdict(run, before, result) if before else None,
        "flags": " ".join(result.flags),
        "lost_the_task": run.lost_the_task,
        "baseline_flags": " ".join(before.flags) if before else "",
        "indicative": result.is_indicative(),
        **({"rho": np.nan, "p": np.nan} if before else {}),
        **{column(name): value for name, value in result.metrics.items()},
    }


def column(metric: str) -> str:
    """Name a metric's column: `rho` for `transfer/rho`, and `rate_refused` for `rate/refused`."""
    return metric.removeprefix("transfer/").replace("/", "_")


def _verdict(run: Run, before: Result, after: Result) -> str:
    if "transfer/rho" not in after.metrics or not run.has_sound_pair:
        return "undefined"
    return "not shown" if run.task.analysis.why_no_transfer(before, after) else "yes"


def correlations(runs: Sequence[Run]) -> pd.DataFrame:
    """Correlate every run with every run on the same items, in the headline facet."""
    found = {run: run.task.analysis.pattern(run.results[0]) for run in runs}
    patterns = {run: table for run, table in found.items() if table is not None}
    runs = list(patterns)
    rho, count, p = np.full((3, len(runs), len(runs)), np.nan)
    same_items = defaultdict(list)
    for index, run in enumerate(runs):
        same_items[run.tags["bt.items"]].append(index)
    for indices in same_items.values():
        tables = [patterns[runs[index]] for index in indices]
        signed = pd.DataFrame([table["value"] for table in tables])
        categories = pd.concat(tables).groupby(level=0)["category"].first()
        values, strata = signed.to_numpy(), categories[signed.columns].to_numpy()
        for index, own in zip(indices, values, strict=True):
            rho[index, indices], p[index, indices] = pearson_rows(own[None], values, strata)
            count[index, indices] = (~np.isnan(own + values)).sum(axis=1)
    pairs = pd.MultiIndex.from_product([[run.name for run in runs]] * 2, names=["run_a", "run_b"])
    table = pd.DataFrame({"rho": rho.ravel(), "p": p.ravel(), "n": count.ravel()}, pairs)
    undefined = np.where(table["rho"].isna(), "undefined", "")
    flags = [" ".join(run.flags) for run in runs]
    return table.reset_index().assign(
        note=np.where(table["n"].isna(), "different items", undefined),
        flags_a=np.repeat(flags, len(runs)),
        flags_b=np.tile(flags, len(runs)),
    )
