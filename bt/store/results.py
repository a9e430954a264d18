"""A run's own figures, kept beside its record so that a comparison need not compute them again.

MLflow's metrics cannot stand in: their names are escaped, and they hold no infinity and no flags.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from bt.analysis.results import Facet, Result
from bt.analysis.shares import of_choices
from bt.store.records import Files

RESULTS = "results.json"


def write_results(results: Sequence[Result], folder: Path) -> None:
    kept = [
        {
            "facet": asdict(result.facet),
            "metrics": result.metrics,
            "flags": result.flags,
            "signed": result.signed.to_dict("list"),
        }
        for result in results
    ]
    (folder / RESULTS).write_text(json.dumps(kept), encoding="utf-8")


def read_results(files: Files) -> list[Result]:
    """As `analyse` gave them. The counts that pair two runs are made again from the predictions."""
    predictions, design, results = files.for_analysis(), files.design(), []
    for kept in json.loads(files.path(RESULTS).read_bytes()):
        facet = Facet(**kept["facet"] | {"groups": tuple(kept["facet"]["groups"])})
        tally, shares = facet.tally(predictions, design), of_choices(facet.rows(predictions))
        signed = pd.DataFrame(kept["signed"])
        results.append(Result(facet, kept["metrics"], signed, kept["flags"], tally, shares))
    return results
