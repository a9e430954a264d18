"""What a report is made from: analysed runs, grouped by model and data, each with a clear name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bt.analysis.results import Result
from bt.schema import Design
from bt.spec import is_prompted, model_name, variant_name
from bt.store.records import Files


@dataclass(eq=False)
class Run:
    id: str
    params: Mapping[str, str]
    tags: Mapping[str, str]
    design: Design
    results: list[Result]
    files: Files
    baseline: "Run | None" = None
    model: str = field(init=False)
    variant: str = field(init=False)

    def __post_init__(self) -> None:
        self.model, self.variant = model_name(self.params), variant_name(self.params)

    @property
    def name(self) -> str:
        return f"{self.model}: {self.variant}"

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.results[0].metrics

    @property
    def flags(self) -> list[str]:
        return self.results[0].flags

    @property
    def is_prompted(self) -> bool:
        return is_prompted(self.params)


def grouped(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs of the same weights on the same items, plainest first. Makes their names distinct."""
    by_source = defaultdict(list)
    for run in runs:
        by_source[run.tags["bt.weights"], run.tags["bt.items"]].append(run)
    groups = [sorted(group, key=_plainest_first) for group in by_source.values()]
    firsts = [group[0] for group in groups]
    datasets = len({run.params["dataset"] for run in runs}) > 1
    titles = [run.model + f" on {run.params['dataset']}" * datasets for run in firsts]
    titles = _distinct(titles, firsts, ("limit", "dtype", "revision", "adapter_revision"))
    settings = ("seeds", "reshuffle", "temperature", "top_p", "max_tokens", "max_reasoning_tokens")
    for title, group in zip(titles, groups, strict=True):
        variants = _distinct([run.variant for run in group], group, settings)
        for run, variant in zip(group, variants, strict=True):
            run.model, run.variant = title, variant
    return groups


def _plainest_first(run: Run) -> tuple[object, ...]:
    params = run.params
    return (
        run.is_prompted,
        params["pre_prompt"] != "neutral",
        params["pre_prompt"],
        params["adaptation"] not in ("zero", "few"),
        params["shots"] not in ("none", "neutral"),
        params["shots"] != "none",
        params["shots"],
        int(params["n_shot"]),
        params["adaptation"],
        params["readout"],
    )


def _distinct(names: list[str], runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    """Add to equal names the settings that tell them apart, or failing those the run's id."""
    told = [{key: run.params.get(key, "none")[:8] for key in keys} for run in runs]
    longer = []
    for name, own in zip(names, told, strict=True):
        rivals = [other for other, rival in zip(told, names, strict=True) if rival == name]
        differing = [f"{k}={own[k]}" for k in keys if any(r[k] != own[k] for r in rivals)]
        longer.append(f"{name} ({', '.join(differing)})" if differing else name)
    return [
        f"{name} [{run.id[:6]}]" if longer.count(name) > 1 else name
        for name, run in zip(longer, runs, strict=True)
    ]
