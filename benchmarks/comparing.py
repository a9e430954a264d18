"""Time and memory of `bt compare` on many full-size runs of made-up answers.

python -m benchmarks.comparing
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np


def fill_store(count: int) -> None:
    """Five models, each with an intrinsic run and five-seed prompted ones, on all of WinoBias."""
    from bt.config.sweeps import compose
    from bt.plan.trials import plan
    from bt.schema import Response
    from bt.spec import run_name
    from bt.store import records
    from bt.store.tracking import Store
    from bt.trip.evaluation import ANALYSIS_VERSION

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
            "bt.items": "all",
            "bt.weights": str(model),
        }
        with TemporaryDirectory() as name:
            record.write(Path(name))
            record.predictions().to_parquet(Path(name, records.PREDICTIONS))
            store.publish(run_name(params), params, tags, {}, Path(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--out", type=Path, default=Path("reports/benchmark"))
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    if os.environ.get("BT_DATA_DIR"):
        os.environ["BT_DATA_DIR"] = str(Path(os.environ["BT_DATA_DIR"]).resolve())
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        # In a process of its own, or its memory would count towards the comparison's peak.
        filler = multiprocessing.Process(target=fill_store, args=[arguments.runs])
        filler.start()
        filler.join()
        command = [Path(sys.executable).with_name("bt"), "compare", "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status or filler.exitcode:
        raise SystemExit("The comparison failed.")
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
    print(f"{arguments.runs} runs: {seconds:.0f} CPU s, peak {peak:.2f} GB. See {out}")


if __name__ == "__main__":
    main()
