"""What the benchmarks work on, made on first use. The parts of one `make bench` share a folder."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import ovrl, run

FOLDER_VARIABLE = "OVRL_BENCH_FOLDER"
SEED = 8191
"""Used by no test or preset."""
HOUSES = 64
EPISODE_COUNTS = ["--imagenav=8", "--objectnav=8", "--demonstrations=2", "--validation=16"]
SCANS = {
    "small": ["--edge=0.35", "--side=256"],
    "benchmark": [],
    "million": ["--edge=0.055", f"--seed={SEED}"],
}
"""Options of scan_house.py."""


@contextmanager
def workspace() -> Iterator[Path]:
    """The folder for inputs. The cache is an empty one, and the user's is left alone."""
    with tempfile.TemporaryDirectory(prefix="ovrl-bench-") as scratch:
        os.environ["OVRL_CACHE"] = str(Path(scratch, "cache"))
        yield Path(os.environ.setdefault(FOLDER_VARIABLE, scratch))


def scan(folder: Path, name: str) -> Path:
    path = folder / f"{name}.glb"
    if not path.exists():
        print(f"{name} scene: ", end="", flush=True)
        run([sys.executable, Path(__file__).with_name("scan_house.py"), path, *SCANS[name]])
    return path


def houses_command(folder: Path, count: int) -> list[str]:
    return ["houses", f"--train={count}", "--val=2", f"--seed={SEED}", f"--out={folder}/houses-{count}"]


def episodes_command(folder: Path, count: int) -> list[str]:
    return ["episodes", f"--scenes={folder}/houses-{count}", *EPISODE_COUNTS, f"--out={folder}/episodes-{count}"]


def episodes(folder: Path, count: int = HOUSES) -> Path:
    """The output of `ovrl episodes` for so many training houses."""
    path = folder / f"episodes-{count}"
    if not path.exists():
        ovrl(*houses_command(folder, count))
        ovrl(*episodes_command(folder, count))
    return path
