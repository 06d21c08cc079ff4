"""Runs suites and, with --write, replaces their tables in results.md and the manual.

python -m benchmarks --write
python -m benchmarks ranking --only segments --rows 1000000
"""

import argparse
import importlib
import pkgutil
import re
import tempfile
from pathlib import Path

from benchmarks import suites
from benchmarks.data import Data
from benchmarks.harness import HEADER, measure
from benchmarks.page import replace_table

FULL_SIZE = 10_000_000


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--only", default="", help="a pattern that the work must match")
    parser.add_argument("--rows", type=int, default=FULL_SIZE)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if options.write and (options.only or options.rows != FULL_SIZE):
        parser.error("--write takes whole suites at full size")
    with tempfile.TemporaryDirectory() as folder:
        data = Data(options.rows, Path(folder))
        for name in options.suites:
            suite = importlib.import_module(f"{suites.__name__}.{name}")
            rows = [HEADER]
            for case in suite.cases(data):
                if re.search(options.only, case.work):
                    rows.append(measure(case).row())
                    print(rows[-1], flush=True)
            if options.write:
                replace_table(name, suite.TITLE, "\n".join(rows))


if __name__ == "__main__":
    main()
