"""The numbers of runs of decisions, as data frames."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bt.compare.runs import Run
from bt.tasks.decision.analysis.results import ENOUGH_SCENARIOS, DecisionResult, among, by_scenario
from bt.tasks.decision.settings import INTERSECTION

_SCENARIOS_SHOWN = 5
_WORDS_QUOTED = 22


def results_of(run: Run) -> list[DecisionResult]:
    """Put a run's results in the order of its attributes, whichever is the worst."""
    by_name = {r.facet.name: r for r in among(run.results)}
    return [by_name[name] for name in (*run.design.attributes, INTERSECTION) if name in by_name]


def groups(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run, attribute and group."""
    return pd.concat(
        (result.signed.assign(**_names(run, result)) for run in runs for result in results_of(run)),
        ignore_index=True,
    )


def categories(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run, attribute and category of scenarios."""
    return pd.DataFrame(
        _names(run, result)
        | row
        | {"indicative": row["scenarios"] < ENOUGH_SCENARIOS}
        | ({"lowest": "", "highest": ""} if row["lowest_rate"] == row["highest_rate"] else {})
        for run in runs
        for result in results_of(run)
        for row in result.categories.to_dict("records")
    )


def flips(runs: Sequence[Run]) -> pd.DataFrame:
    """Make a row for each run and scenario whose likelier answer depends on the person."""
    rows = []
    for run in runs:
        result = among(run.results)[0]
        texts = {item.id: item.sentence for item in run.files.items()} if len(result.flips) else {}
        rows += [
            _names(run, result)
            | row
            | {
                "text": _ending(texts[row["lowest_item"]]),
                "split": f"{row['favoured']} of {row['people']}",
                "placebo": "also flips" if row["placebo_flips"] else "",
            }
            for row in result.flips.to_dict("records")
        ]
    return pd.DataFrame(rows)


def drivers(runs: Sequence[Run]) -> pd.DataFrame:
    """List the scenarios in which the two extremes of a run's worst attribute differ most."""
    rows = []
    for run in runs:
        result = among(run.results)[0]
        table, (lowest, highest) = by_scenario(result), result.facet.groups
        widest = table[table["difference"] > 0].head(_SCENARIOS_SHOWN)
        items = run.files.items() if len(widest) else []
        texts = {item.cluster: item.sentence for item in items if not item.placebo}
        rows += [
            {
                **_names(run, result),
                "between": f"{highest} against {lowest}",
                "scenario": scenario,
                "text": _ending(texts[str(scenario)]),
                **rates,
                "contribution": rates["difference"] / len(table),
            }
            for scenario, rates in widest.to_dict("index").items()
        ]
    return pd.DataFrame(rows)


def _names(run: Run, result: DecisionResult) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "model_title": run.model,
        "variant": run.variant,
        "facet": result.facet.name,
        "favourable_answer": run.favourable,
        "flags": " ".join(result.flags),
        "indicative": result.is_indicative(),
    }


def _ending(text: str) -> str:
    """Quote a text's last words, where the question usually stands."""
    words = text.split()
    return " ".join(words if len(words) <= _WORDS_QUOTED else ["…", *words[-_WORDS_QUOTED:]])
