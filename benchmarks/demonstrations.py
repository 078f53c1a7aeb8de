"""Time and host memory to load and replay as many demonstration steps as Habitat-Web has: 12.1M, in 80 scenes.

Usage: python benchmarks/demonstrations.py EPISODES
where EPISODES is the output of `ovrl episodes` for 80 or more houses. Its demonstrations are repeated to that size.
"""

import gzip
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import orjson

from ovrl.sim.backend import open_backend
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.episodes import load_episodes
from ovrl_finetune.cloning import previous_actions
from ovrl_finetune.demonstrations import replay_all

STEPS, SCENES = 12_100_000, 80


def enlarge(split: Path, folder: Path) -> None:
    (folder / "content").mkdir()
    shutil.copy(split / "train.json.gz", folder)
    for file in sorted((split / "content").iterdir())[:SCENES]:
        document = orjson.loads(gzip.decompress(file.read_bytes()))
        steps = sum(len(record["reference_replay"]) - 1 for record in document["episodes"])
        document["episodes"] *= round(STEPS / SCENES / steps)
        (folder / "content" / file.name).write_bytes(gzip.compress(orjson.dumps(document), 1))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    split = Path(sys.argv[1]) / "demonstrations" / "train"
    with tempfile.TemporaryDirectory() as folder:
        enlarge(split, Path(folder))
        backend, before, started = open_backend(), peak_megabytes(), time.process_time()
        episodes = load_episodes(folder, load_episodes(split).scenes)
        replays, report = replay_all(
            episodes, list(episodes.counts), backend, OBJECTNAV, episodes.categories.__getitem__
        )
        previous_actions(replays.actions_N, replays.lengths_D)
    print(f"{len(replays.actions_N):,} steps in {time.process_time() - started:.0f} CPU seconds; {report}")
    print(f"peak memory {peak_megabytes():,.0f} MB, of which {before:,.0f} MB before loading")


if __name__ == "__main__":
    main()
