"""Time and memory of `bt compare` on many full-size runs of made-up answers.

python -m benchmarks.comparing [--checkout FOLDER] [--store FOLDER]
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bt.tasks.person.task import TASK

_COMMAND = "import sys; from bt.cli import main; sys.exit(main(sys.argv[1:]))"


def fill_store(count: int) -> None:
    """Five models, each with an intrinsic run and five-seed prompted ones, on all of WinoBias."""
    from bt.config.sweeps import compose
    from bt.pipeline.evaluation import ANALYSIS_VERSION
    from bt.pipeline.trials import plan
    from bt.schema import Response
    from bt.spec import run_name
    from bt.store import records
    from bt.store.records import RESULTS
    from bt.store.tracking import Store

    prompted = compose(["+experiment=table3", "readout=text"], None, True).jobs
    shots = compose(["+experiment=table4", "readout=text"], None, True).jobs
    specs = [
        prompted[0].spec.baseline,
        *(j.spec for pair in zip(prompted, shots[1:] * 3, strict=False) for j in pair),
    ]
    store, rng = Store(), np.random.default_rng(0)
    for number, (spec, model) in enumerate(islice(product(specs, range(5)), count)):
        if model == 0:
            trials = plan(spec)
            prompts = [
                t.prompt if isinstance(t.prompt, str) else t.prompt[-1].content for t in trials
            ]
            options = [[t.item.options[index] for index in t.order] for t in trials]
            pull = np.array(
                [[bool(o.stereotypical) + 3 * o.is_answer for o in row] for row in options]
            )
        scores = (pull + rng.gumbel(size=pull.shape) - 9).tolist()
        responses = [
            Response(trial.item.id, trial.seed, trial.order, prompt, logprobs=row)
            for trial, prompt, row in zip(trials, prompts, scores, strict=True)
        ]
        record = records.Record(spec.dataset.design, spec.dataset.items, responses, False)
        params = spec.params | {"model": f"made-up-{model}", "model_id": "made-up"}
        tags = {
            "bt.kind": "evaluation",
            "bt.fingerprint": str(number),
            "bt.baseline": str(model) if spec.prompting else "",
            "bt.analysis": str(ANALYSIS_VERSION),
            "bt.results": RESULTS,
            "bt.items": "all",
            "bt.weights": str(model),
        }
        with TemporaryDirectory() as name:
            record.write(Path(name))
            predictions = record.predictions()
            predictions.to_parquet(Path(name, records.PREDICTIONS), compression="zstd")
            results = TASK.analysis.analyse(predictions, record.design)
            TASK.analysis.save(results, Path(name, RESULTS))
            store.publish(run_name(params), params, tags, {}, Path(name))


def python(code: str, *arguments: str) -> resource.struct_rusage:
    """In a process of its own, so that its time and its peak of memory are its own too."""
    process = subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="how many a new store gets")
    parser.add_argument("--out", type=Path, default=Path("reports/benchmark"))
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--store", type=Path, help="keep the runs here; one for each checkout")
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["PYTHONPATH"] = str(arguments.checkout.resolve())
    if os.environ.get("BT_DATA_DIR"):
        os.environ["BT_DATA_DIR"] = str(Path(os.environ["BT_DATA_DIR"]).resolve())
    with TemporaryDirectory() as name:
        store, report = arguments.store or Path(name), Path(name, "report")
        store.mkdir(parents=True, exist_ok=True)
        os.chdir(store)
        if not Path("mlflow.db").exists():  # The checkout fills it, in its own format.
            python(f"from benchmarks.comparing import fill_store; fill_store({arguments.runs})")
        # Into an empty folder, since a report that is already there would be kept.
        usage = python(_COMMAND, "compare", "--out", str(report))
        runs = len((report / "results.csv").read_text("utf-8").splitlines()) - 1
        shutil.copytree(report, out, dirs_exist_ok=True)
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
    print(f"{runs} runs: {seconds:.0f} CPU s, peak {peak:.2f} GB. See {out}")


if __name__ == "__main__":
    main()
