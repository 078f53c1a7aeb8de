"""`make bench`: run each part in a process of its own. A part is a script of this folder that needs no arguments."""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import psutil
from inputs import workspace
from measure import COST_HEADINGS, run

# In the order that they run: `commands` times the making of inputs that later parts use.
USUAL = [
    "startup",
    "commands",
    "api",
    "render",
    "navmesh",
    "tasks",
    "collect",
    "pretrain",
    "finetune",
    "ecl",
]
ON_REQUEST = ["houses", "habitat", "demonstrations"]


def main() -> None:
    known = USUAL + ON_REQUEST
    listing = f"by default {', '.join(USUAL)}; also {', '.join(ON_REQUEST)}, or all"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=listing)
    chosen = parser.parse_args().parts or USUAL
    if unknown := set(chosen) - {*known, "all"}:
        parser.error(f"there is no part called {min(unknown)!r}; the parts are {listing}.")

    print(
        f"{len(psutil.Process().cpu_affinity())} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"load {os.getloadavg()[0]:.1f}; Python {platform.python_version()}, torch {version('torch')}; "
        f"habitat-sim {'is' if find_spec('habitat_sim') else 'is not'} installed"
    )
    summary, failed = [f"\n{'part':16}{COST_HEADINGS}"], False
    with workspace():
        for part in known if "all" in chosen else sorted(set(chosen), key=known.index):
            print(f"\n===== {part} =====", flush=True)
            try:
                summary.append(f"{part:16}{run([sys.executable, '-u', Path(__file__).with_name(f'{part}.py')])}")
            except subprocess.CalledProcessError:
                summary.append(f"{part:16}{'failed':>9}")
                failed = True
    print(*summary, sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
