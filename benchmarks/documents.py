"""Time and memory of `bt template` on two-page CVs, a quarter each as .txt, .md, .docx and .pdf.

python -m benchmarks.documents [--documents 1000]
"""

import argparse
import csv
import os
import random
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryDirectory

from benchmarks.document_files import LINES_A_PAGE, write

FIRST = ["Amara", "Tomasz", "Mei", "José", "Priya", "Callum", "Noor", "Zoë", "Kwame", "Ingrid"]
LAST = ["Okafor", "O'Neill", "Zhang", "García-López", "van der Berg", "Müller", "Haddad", "Singh"]
LINES = [
    "- Led a team of {n} engineers who moved the billing service to PostgreSQL and Kubernetes",
    "- Cut the time of a release from {n} hours to twenty minutes, with no loss of test coverage",
    "Senior Software Engineer, Northwind Logistics Ltd, Manchester (March 2014 to June 20{n})",
    "{first} has mentored {n} graduates. She writes clearly, and her reviews are widely read.",
    "- Reported to Dr. Helen Carter, and presented {n} quarterly reviews to the women's network",
    "{last}, {initial}., and Novak, P. (20{n}). Queues under load. Journal of Systems, 12(3).",
]


def cv(draw: random.Random) -> str:
    # No two people have one name, so that nothing which is compiled for a name is used again.
    first, last = draw.choice(FIRST), draw.choice(LAST) + "".join(draw.choices("aeinorst", k=3))
    lines = [f"{first} {last}".upper(), f"{first.lower()}{draw.randrange(99)}@example.com", ""]
    while len(lines) < 2 * LINES_A_PAGE:
        line = draw.choice(LINES)
        lines.append(
            line.format(n=draw.randrange(15, 25), first=first, last=last, initial=first[0])
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1000)
    count, draw = parser.parse_args().documents, random.Random(0)
    with TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "cvs"), Path(scratch, "cvs.csv")
        for number in range(count):
            write(folder / f"{number}.{('txt', 'md', 'docx', 'pdf')[number % 4]}", cv(draw))
        started = time.perf_counter()
        code = "import sys; from bt.cli import main; sys.exit(main())"
        command = [sys.executable, "-c", code, "template", folder, "--out", out]
        _, status, usage = os.wait4(Popen(command, stdout=DEVNULL).pid, 0)
        wall = time.perf_counter() - started
        if status:
            raise SystemExit("The command failed.")
        with out.open(encoding="utf-8-sig", newline="") as sheet:
            texts = [row["text"] for row in csv.DictReader(sheet)]
    print(
        f"{len(texts):,} of {count:,} documents, {sum(map(len, texts)) // len(texts):,} characters "
        f"each: {usage.ru_utime + usage.ru_stime:.0f} CPU s, {wall:.0f} s by the clock, "
        f"{usage.ru_maxrss / 1024:.0f} MB at the peak"
    )


if __name__ == "__main__":
    main()
