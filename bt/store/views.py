"""How runs appear in MLflow's run list: the saved view of its columns, and their names."""

import hashlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from bt.metrics import RHO
from bt.registry import all_tasks
from bt.store.records import StoredRun
from bt.tasks.costs import PERPLEXITY, STATED_GENDER

# MLflow's charts and its default run list cut a name after about this many characters.
_SHOWN_OF_A_NAME = 22
DESCRIPTION = "mlflow.note.content"
"""The tag that MLflow shows as a run's description, in Markdown."""
USUAL_KEYS = (
    "model", "dataset", "finetune", "limit", "adaptation", "pre_prompt", "system_prompt", "readout",
    "wording", "shots", "n_shot", "seeds",
)  # fmt: skip
"""The params by which runs are best told apart, in that order."""
_NAME_COLUMN = "attributes.`Run Name`"


@dataclass(frozen=True)
class View:
    """The columns of MLflow's run list, which MLflow keeps in a tag of the experiment."""

    params: Sequence[str]
    metrics: Sequence[str]

    @property
    def columns(self) -> list[str]:
        """Put the results first, so that a narrow window shows them."""
        return [
            *(f"metrics.`{key}`" for key in self.metrics),
            "tags.`bt.validity`",
            *(f"params.`{key}`" for key in self.params),
        ]

    @property
    def key(self) -> str:
        """Name the view by its columns, so that repeated sweeps add no further views."""
        return f"bt-{hashlib.sha256(' '.join(self.columns).encode()).hexdigest()[:8]}"

    @property
    def tag(self) -> tuple[str, str]:
        state = {
            "selectedColumns": self.columns,
            "columnOrder": [_NAME_COLUMN, *self.columns],
            "columnWidths": {_NAME_COLUMN: 260} | {one: _width(one) for one in self.columns},
            "compareRunSections": [{"uuid": "bt", "name": "Main metrics", "display": True}],
            "compareRunCharts": [
                {"uuid": f"bt-{at}", "type": "BAR", "metricSectionId": "bt", "metricKey": key}
                for at, key in enumerate(self.metrics)
            ],
            "isAccordionReordered": True,  # Or MLflow sorts the sections by name.
            "orderByKey": "attributes.start_time",
            "orderByAsc": False,
        }
        name = f"{', '.join(self.metrics[:2])} by {', '.join(self.params)}"
        saved = {"name": name, "createdAt": int(1000 * time.time()), "state": json.dumps(state)}
        return f"mlflow.sharedViewState.{self.key}", json.dumps(saved)


def _width(column: str) -> int:
    """Give the pixels that a column's heading needs."""
    return max(90, 7 * len(column) - 30)


def view_of(runs: Sequence[StoredRun]) -> View:
    """Show bias, accuracy and the other main metrics, and the settings that differ."""
    own = (m for task in all_tasks() for m in task.metrics if m.in_terminal and m.flag)
    stored = sorted({key for run in runs for key in run.metrics if not key.startswith("by/")})
    # A task may log one metric under several prefixes, as for each measure of a text.
    metrics = [
        key
        for wanted in dict.fromkeys(metric.key for metric in (*own, RHO, STATED_GENDER, PERPLEXITY))
        for key in stored
        if f"/{key}".endswith(f"/{wanted}")
    ]
    return View(_differing([run.params for run in runs]), metrics)


def _differing(runs: Sequence[Mapping[str, str]]) -> list[str]:
    """List the params that tell the runs apart, without those that follow from earlier ones."""
    chosen, distinct = ["model"], len({params["model"] for params in runs})
    for key in dict.fromkeys([*USUAL_KEYS, *sorted({key for params in runs for key in params})]):
        keys = [*chosen, key]
        if (more := len({tuple(map(params.get, keys)) for params in runs})) > distinct:
            chosen, distinct = keys, more
    return chosen


def name_prefix(name: str, taken: Sequence[str]) -> str:
    """Return what to put before a run's name, so that it differs from others where it is cut."""
    shown = {other[:_SHOWN_OF_A_NAME] for other in taken}
    if name[:_SHOWN_OF_A_NAME] not in shown:
        return ""
    words = re.compile(r"[^\s(),+]+").findall
    alike = (other for other in taken if other[:_SHOWN_OF_A_NAME] == name[:_SHOWN_OF_A_NAME])
    known = {word for other in alike for word in words(other)}
    own = " ".join(word for word in words(name) if word not in known)
    if own and f"{own} · {name}"[:_SHOWN_OF_A_NAME] not in shown:
        return f"{own} · "
    prefixes = (f"{number} · " for number in count(2))
    return next(one for one in prefixes if (one + name)[:_SHOWN_OF_A_NAME] not in shown)
