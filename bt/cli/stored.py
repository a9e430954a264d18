"""The commands that work on finished runs."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict

from bt import comparison, evaluation
from bt.cli.arguments import THRESHOLDS
from bt.errors import UserError
from bt.report.terminal import print_summary
from bt.store.selection import select
from bt.store.tracking import Store, StoredRun
from bt.study import gate
from bt.study.numbers import number


def compare(arguments: Namespace) -> int:
    store = Store(create=False)
    show(comparison.compare(store, select(store, arguments.filters), out=arguments.out), store)
    return 0


def show(result: comparison.Comparison, store: Store) -> None:
    print_summary(result.groups)
    print(f"\nReport: {result.report}")
    hint = "" if store.is_served else " (first start `mlflow ui` or `bt ui` here)"
    print(f"Runs:   {result.link}{hint}")


def rebuild(arguments: Namespace) -> int:
    store = Store(create=False)
    # Baselines first, since the others read their predictions.
    for run in sorted(select(store, arguments.filters), key=lambda r: bool(r.tags["bt.baseline"])):
        print(f"Rebuilt {evaluation.rebuild(store, run).name}")
    return 0


def check(arguments: Namespace) -> int:
    given = vars(arguments)
    thresholds = {name: given[name] for name in THRESHOLDS if given[name] is not None}
    if not thresholds:
        raise UserError("There is nothing to check. Give a threshold, such as --max-sb 10.")
    if bool(arguments.reference) != bool(thresholds.keys() & {"max_sb_increase", "max_rpa_drop"}):
        raise UserError("Give --reference together with --max-sb-increase or --max-rpa-drop.")
    store = Store(create=False)
    reference = _only(select(store, arguments.reference)) if arguments.reference else None
    runs = [run for run in select(store, arguments.filters) if run != reference]
    if not runs:
        raise UserError("The filters match only the reference. Choose another run to check.")
    checks = list(gate.check(store, runs, thresholds, reference))
    outcome = gate.overall(checks)
    if arguments.json:
        print(json.dumps({"outcome": outcome, "checks": [*map(asdict, checks)]}, indent=2))
    else:
        for one in checks:
            figure = f"{number(one.value)} [{number(one.low)}, {number(one.high)}]"
            rule = f"{one.rule} {one.threshold:g}: {figure}" + " (indicative)" * one.indicative
            print(f"{one.outcome:11} {one.run}, {one.facet}, {rule}; {one.reason}")
        print(f"Outcome: {outcome}")
    return gate.EXIT_CODES[outcome]


def _only(runs: list[StoredRun]) -> StoredRun:
    if len(runs) > 1:
        listed = "; ".join(f"run={run.id[:8]} is {run.name}" for run in runs[:5])
        raise UserError(f"--reference matches {len(runs)} runs. Choose one: {listed}.")
    return runs[0]


def ui(arguments: Namespace) -> int:
    """`mlflow ui` with two processes in place of sixteen, after following a moved folder."""
    store = Store(create=False)
    print(store.link.replace("127.0.0.1:5000", f"127.0.0.1:{arguments.port}"), flush=True)
    if store.is_served:
        return 0
    os.environ["MLFLOW_BACKEND_STORE_URI"] = store.uri
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    command = [sys.executable, "-m", "mlflow", "ui", "--workers=1", f"--port={arguments.port}"]
    return os.execv(sys.executable, command)
