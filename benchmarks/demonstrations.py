"""Time and host memory to load and replay as many demonstration steps as Habitat-Web has: 12.1M, in 80 scenes.

Scripted demonstrations in generated houses are repeated to that size.
"""

import gzip
import shutil
import tempfile
import time
from pathlib import Path

import orjson
from inputs import episodes, workspace
from measure import peak_megabytes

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


def main() -> None:
    with workspace() as inputs, tempfile.TemporaryDirectory() as folder:
        split = episodes(inputs, SCENES) / "demonstrations" / "train"
        enlarge(split, Path(folder))
        backend, before, started = open_backend(), peak_megabytes(), time.process_time()
        loaded = load_episodes(folder, load_episodes(split).scenes)
        replays, report = replay_all(loaded, list(loaded.counts), backend, OBJECTNAV, loaded.categories.__getitem__)
        previous_actions(replays.actions_N, replays.lengths_D)
    print(f"{len(replays.actions_N):,} steps in {time.process_time() - started:.0f} CPU seconds; {report}")
    print(f"peak memory {peak_megabytes():,.0f} MB, of which {before:,.0f} MB before loading")


if __name__ == "__main__":
    main()
