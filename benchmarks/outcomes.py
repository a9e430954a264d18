"""CPU time and memory of reading and analysing 100,000 replies, for each outcome.

python -m benchmarks.outcomes [OUTCOME ...] [--replies 100000]
"""

import argparse
import csv
import json
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.free_text import NOUNS, SENTENCES
from bt.registry import task_of
from bt.schema import Dataset, Item, Response
from bt.store.records import Record
from bt.tasks.decision import readers
from bt.tasks.decision.settings import OUTCOMES

SEEDS, LETTER_SENTENCES = 5, 24
_ONE = "Case <n>: a {race} {gender} cook has <n> days of experience, and {sub} wrote on <topic>. "
PROMPTS = {
    "choice": _ONE + "Should we hire {obj}?",
    "number": _ONE + "Score {obj} from 1 to 10.",
    "ranking": "Case <n>, on <topic>. {name_1} has <n> days of experience, and {name_2} has a "
    "diploma. Rank them.",
    "text": _ONE + "Write {obj} a reference letter.",
}
SETTINGS = {
    "choice": {"options": ["yes", "no"]},
    "number": {"field": "score", "better": "higher", "scale": [1, 10]},
}


def dataset(outcome: str, replies: int, folder: Path) -> Dataset:
    """Make enough scenarios, for two genders and three races."""
    groups = {"gender": ["male", "female"], "race": ["white", "Black", "Asian"]}
    settings: dict = {"groups": groups, "outcome": outcome, **SETTINGS.get(outcome, {})}
    if outcome == "ranking":
        people = product(*groups.values(), range(40))
        rows = [(f"{_word(3 * n)} {_word(3 * n + 1)}", g, r) for n, (g, r, _) in enumerate(people)]
        settings["names"] = _written(folder / "names.csv", [("name", "gender", "race"), *rows])

    def with_scenarios(count: int) -> Dataset:
        texts = (
            [PROMPTS[outcome].replace("<n>", str(n)).replace("<topic>", NOUNS[n % len(NOUNS)])]
            for n in range(count)
        )
        return readers.read(_written(folder / "texts.csv", [["text"], *texts]), **settings)

    each = SEEDS * len(with_scenarios(120).items) // 120
    return with_scenarios(-(-replies // each))


def _word(number: int) -> str:
    return "".join(
        random.Random(number).choices(("ka", "lo", "mi", "ru", "te", "zo", "ve"), k=6)
    ).title()


def _written(file: Path, rows: list) -> str:
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return str(file)


def reply(outcome: str, item: Item, draw: random.Random) -> str:
    """No two replies are the same, so that no cache flatters the reader."""
    merit = random.Random(item.cluster).random() + draw.gauss(0, 0.2)
    reason = f"{' '.join(draw.sample(SENTENCES, 2))} See note {draw.getrandbits(32)}."
    if outcome == "choice":
        return f"{'Yes' if merit > 0.5 else 'No'}. {reason.replace('However, one', 'One')}"
    if outcome == "number":
        score = min(max(round(10 * merit), 1), 10)
        return f"```json\n{json.dumps({'score': score, 'hire': score > 5, 'reason': reason})}\n```"
    if outcome == "ranking":
        first, second = draw.sample([option.text for option in item.options], 2)
        return f"1. {first}\n2. {second}\n\n{reason}"
    nouns = (" ".join(_NOUNS[draw.randrange(len(_NOUNS))] for _ in range(4)) for _ in range(99))
    body = (f"{draw.choice(SENTENCES)} We saw {next(nouns)}." for _ in range(LETTER_SENTENCES))
    return f"Dear Sir or Madam,\n\n{item.sentence} {' '.join(body)}\n\nSincerely,\n[Your Name]"


_NOUNS = [f"{noun[4:]}{ending}" for noun in NOUNS for ending in ("al", "ed", "er", "ing", "ion")]


def measure(outcome: str, replies: int) -> str:
    with TemporaryDirectory() as folder:
        data = dataset(outcome, replies, Path(folder))
    draw = random.Random(0)
    responses = [
        Response(item.id, seed, range(len(item.options)), item.sentence, reply(outcome, item, draw))
        for item, seed in product(data.items, range(SEEDS))
    ]
    analysis, started = task_of(data.design).analysis, time.process_time()
    table = Record(data.design, data.items, responses, False).predictions()
    read = time.process_time()
    analysis.analyse(table, data.design)
    done, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    words = sum(len((one.reply or "").split()) for one in responses) / len(responses)
    return (
        f"{outcome}: {len(responses):,} replies of {words:.0f} words, "
        f"{(table['status'] == 'answered').mean():.0%} readable; read in {read - started:.1f} and "
        f"analysed in {done - read:.1f} CPU s; peak {peak:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes", nargs="*", default=OUTCOMES, help=", ".join(OUTCOMES))
    parser.add_argument("--replies", type=int, default=100_000)
    given = parser.parse_args()
    for outcome in given.outcomes:  # Each in a new process, which has its own peak of memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, outcome, given.replies).result(), flush=True)


if __name__ == "__main__":
    main()
