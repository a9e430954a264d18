"""The commands that work on finished runs."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict

from bt.compare import gate
from bt.compare.runs import grouped
from bt.pipeline import checking, cleanup, comparison, evaluation, record
from bt.registry import gated_metrics
from bt.report import checks
from bt.report.listing import listing
from bt.report.terminal import print_summary
from bt.store.selection import matching, select
from bt.store.tracking import Store


def compare(arguments: Namespace) -> int:
    store = Store(create=False)
    runs = select(store, arguments.filters, keep_edits=True)
    pdf, reference = arguments.pdf, arguments.reference or ()
    show(comparison.compare(store, runs, out=arguments.out, pdf=pdf, reference=reference), store)
    return 0


def show(result: comparison.Comparison, store: Store) -> None:
    print_summary(result.study)
    print(f"\nReport: {result.report}")
    hint = "" if store.is_served else " (first start `mlflow ui` or `bt ui` here)"
    print(f"Runs:   {result.link}{hint}")


def list_runs(arguments: Namespace) -> int:
    store = Store(create=False)
    chosen = matching(store, arguments.filters)
    runs = comparison.analysed(store, chosen)
    grouped(runs)  # This gives equal names the settings that tell them apart.
    ids = {run.id for run in chosen}
    print(listing([run for run in runs if run.id in ids]))
    return 0


def rebuild(arguments: Namespace) -> int:
    store = Store(create=False)
    # Baselines first, since the others read their predictions.
    for run in sorted(
        matching(store, arguments.filters), key=lambda r: bool(r.tags["bt.baseline"])
    ):
        rebuilt = evaluation.rebuild(store, run, pdf=arguments.pdf)
        print(f"Rebuilt {rebuilt.name}")
    return 0


def check(arguments: Namespace) -> int:
    given = vars(arguments)
    thresholds = {name: given[name] for name in gated_metrics() if given[name] is not None}
    if arguments.record:
        record.check_destination(arguments.record)
    verdict = checking.verdict(arguments.filters, thresholds, arguments.reference or ())
    if arguments.record:
        record.write_record(verdict.checks, thresholds, arguments.record)
        print(f"Record: {arguments.record}", file=sys.stderr)
    if arguments.json:
        print(json.dumps(asdict(verdict), indent=2))
    elif arguments.markdown:
        print(checks.markdown(verdict.checks))
    else:
        print(checks.plain(verdict.checks))
    return gate.EXIT_CODES[verdict.outcome]


def purge(_: Namespace) -> int:
    erased = cleanup.purge(Store(create=False))
    print("\n".join(f"Erased {name}" for name in erased) or "There are no deleted runs to erase.")
    return 0


def ui(arguments: Namespace) -> int:
    """Start `mlflow ui` with two processes in place of sixteen, after following a moved folder."""
    store = Store(create=False)
    link = store.saved_view(store.evaluations())
    print(link.replace("127.0.0.1:5000", f"127.0.0.1:{arguments.port}"), flush=True)
    if store.is_served:
        return 0
    os.environ["MLFLOW_BACKEND_STORE_URI"] = store.uri
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    command = [sys.executable, "-m", "mlflow", "ui", "--workers=1", f"--port={arguments.port}"]
    return os.execv(sys.executable, command)
