"""The benchmarks: `python3 launch.py bench [AREA ...]` prints one Markdown table for each area.

An area is a module of this folder whose `rows()` yields `Row`s. Every target is a ratio within one run.
"""

import importlib
import os
import pkgutil
import platform
import sys

import numpy as np

import tests.bench


def main(wanted):
    areas = [
        module.name
        for module in pkgutil.iter_modules(tests.bench.__path__)
        if module.name not in ("__main__", "measure")
    ]
    if unknown := set(wanted) - set(areas):
        sys.exit(f"There is no area {', '.join(sorted(unknown))}. Choose from {', '.join(areas)}.")
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, numpy {np.__version__}.")
    for area in wanted or areas:
        print(
            f"\n## {area.capitalize()}\n\n| What | Measured | Result | Target | Met |\n|---|---|---|---|---|",
            flush=True,
        )
        for row in importlib.import_module(f"tests.bench.{area}").rows():
            print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
