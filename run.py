"""`python run.py ...` is `bt run ...`."""

import sys

from bt.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
