"""CPU time of the work that needs no inference: a preview, and the rerun of a finished sweep.

python -m benchmarks.planning
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PREVIEW = ["-m", "+experiment=table4", "model=smol135m", "preview=true"]
SWEEP = [
    "-m", "model=smol135m", "adaptation=zero,few", "readout=letter",
    "pre_prompt=neutral,fair_equality,fair_role,biased_role",
]  # fmt: skip
# Made-up scores finish the sweep in the first place. The measured rerun is the plain command.
FINISH = """
import random, sys
from bt.backends.local.backend import LocalBackend
from bt.cli import main
LocalBackend.answer = lambda _, asked: (
    (at, [-random.random() for _ in request.continuations]) for at, request in enumerate(asked)
)
sys.exit(main(["run", *sys.argv[1:]]))
"""


def cpu_seconds(*arguments: str) -> float:
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The command failed.")
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    checkout = Path(__file__).resolve().parents[1]
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["PYTHONPATH"] = str(checkout)
    if os.environ.get("BT_DATA_DIR"):
        os.environ["BT_DATA_DIR"] = str(Path(os.environ["BT_DATA_DIR"]).resolve())
    run = str(checkout / "run.py")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"preview: {cpu_seconds(run, *PREVIEW):.0f} CPU s", flush=True)
        cpu_seconds("-c", FINISH, *SWEEP)
        print(f"rerun: {cpu_seconds(run, *SWEEP):.0f} CPU s")


if __name__ == "__main__":
    main()
