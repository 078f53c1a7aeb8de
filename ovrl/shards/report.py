"""`ovrl inspect DATASET`: verify every shard, and write a page about the frames.

Shapes: T steps of one trajectory.
"""

import base64
import io
import json
import tarfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import cycle, groupby
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.files import write_bytes
from ovrl.runs.progress import Progress
from ovrl.shards.manifest import Manifest, Shard
from ovrl.shards.preview import dataset_sheet, member_bytes
from ovrl.sim.backend import IMAGENAV_BODY, Action, Backend, open_backend
from ovrl.sim.topdown import TopDownMap, floor_heights, nearest_floor

REPORT_NAME = "report.html"
MOST_FRAMES_READ = 100_000
"""Beyond this, the statistics of trajectories come from evenly spread shards."""
MAPPED_SCENES = 8
PATHS_PER_SCENE = 40
COLOURS = ("#d1495b", "#00798c", "#e08e0b", "#30638e", "#6a994e", "#8e44ad")


@dataclass(frozen=True)
class Trajectory:
    scene: str
    positions_T3: NDArray[np.float64]
    actions: list[int]

    @property
    def metres(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions_T3, axis=0), axis=1).sum())


def write_dataset_report(folder: Path, out: Path) -> Path:
    """Write `out / report.html`, which needs no other file. Damage is shown on the page, then raised."""
    manifest = Manifest.load(folder)
    damaged = find_damage(folder, manifest.shards + manifest.held_out)
    sound = replace(manifest, shards=[shard for shard in manifest.shards if shard.name not in damaged])
    trajectories = [
        trajectory
        for shard in sound.shards[:: 1 + sound.frames // MOST_FRAMES_READ]
        for trajectory in read_trajectories(folder / shard.name)
    ]
    actions = Counter(action for trajectory in trajectories for action in trajectory.actions)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": "{:,}".format, "data_url": _data_url}
    page = environment.from_string(files("ovrl.shards").joinpath("report.html.jinja").read_text()).render(
        folder=folder,
        manifest=manifest,
        damaged=damaged,
        sheet=dataset_sheet(folder, sound) if sound.shards else None,
        scenes=_scene_rows(manifest.shards),
        held_out_scenes=_scene_rows(manifest.held_out),
        trajectories=len(trajectories),
        frames_read=actions.total(),
        actions=[(Action(action).name.lower().replace("_", " "), count) for action, count in sorted(actions.items())],
        metres=_histogram([trajectory.metres for trajectory in trajectories]),
        steps=_histogram([len(trajectory.actions) for trajectory in trajectories]),
        maps=_maps(manifest, trajectories),
    )
    write_bytes(out / REPORT_NAME, page.encode(errors="replace"))
    if damaged:
        name, damage = next(iter(damaged.items()))
        raise OvrlError(
            f"{folder / name} {damage} (damaged shards: {len(damaged)}, listed in {out / REPORT_NAME}); "
            "run the same `ovrl collect` again to rebuild them."
        )
    return out / REPORT_NAME


def find_damage(folder: Path, shards: list[Shard]) -> dict[str, str]:
    """What is wrong, by shard name."""
    damaged = {}
    with ThreadPoolExecutor(8) as threads, Progress("verify", len(shards), "shards") as progress:
        for shard, damage in zip(shards, threads.map(lambda shard: shard.damage(folder), shards), strict=True):
            progress.advance()
            if damage:
                damaged[shard.name] = damage
    return damaged


def read_trajectories(path: Path) -> list[Trajectory]:
    with tarfile.open(path, "r:") as tar:
        labels = [json.loads(member_bytes(tar, member)) for member in tar if member.name.endswith(".json")]
    trajectories = []
    # Only steps that follow each other make a trajectory: labelled frames are scattered.
    for (scene, *_), group in groupby(enumerate(labels), _stretch):
        positions, actions = zip(*((label["pose"]["position"], label["action"]) for _, label in group), strict=True)
        trajectories.append(Trajectory(scene, np.array(positions), list(actions)))
    return trajectories


def _stretch(numbered: tuple[int, dict]) -> tuple[str, int, int]:
    place, label = numbered
    return label["scene"], label["trajectory"], label["step"] - place


def _scene_rows(shards: list[Shard]) -> list[tuple[str, int, int]]:
    """Name, frames and blank frames."""
    frames, blank = Counter[str](), Counter[str]()
    for shard in shards:
        frames.update(shard.scenes)
        if len(shard.scenes) == 1:
            blank.update(dict.fromkeys(shard.scenes, shard.blank_frames))
    return [(scene, count, blank[scene]) for scene, count in sorted(frames.items())]


def _histogram(values: list[float]) -> list[tuple[str, int]]:
    """About ten bins with whole-number edges."""
    width = int(max(values, default=0) // 10) + 1
    counts = np.bincount((np.array(values) // width).astype(int))
    return [(f"{index * width} to {(index + 1) * width}", int(count)) for index, count in enumerate(counts)]


def _maps(manifest: Manifest, trajectories: list[Trajectory]) -> list[tuple[str, Image.Image | None]]:
    """Captions with their pictures. A scene that is out of reach has only a caption, which says why."""
    by_scene = defaultdict(list)
    for trajectory in trajectories:
        by_scene[trajectory.scene].append(trajectory)
    scenes = [scene for scene in by_scene if scene in manifest.scene_files]
    maps: list[tuple[str, Image.Image | None]] = []
    with closing(open_backend(up=manifest.settings.get("up"))) as backend:
        for scene in scenes[:: max(len(scenes) // MAPPED_SCENES, 1)][:MAPPED_SCENES]:
            try:
                floors = _draw_floors(backend, Path(manifest.scene_files[scene]), by_scene[scene][:PATHS_PER_SCENE])
                maps += [(f"{scene}, floor at {floor.height:.1f} m", floor.image) for floor in floors]
            except (OvrlError, OSError) as error:
                maps.append((f"No map of {scene}: {error}", None))
    return maps


def _draw_floors(backend: Backend, scene: Path, trajectories: list[Trajectory]) -> list[TopDownMap]:
    """The floors that were walked on, with a dot where each trajectory ends."""
    pathfinder = backend.pathfinder(scene, IMAGENAV_BODY)
    floors = [TopDownMap(pathfinder, height, size=340) for height in floor_heights(pathfinder)]
    walked = set()
    for trajectory, colour in zip(trajectories, cycle(COLOURS)):
        for floor, points in groupby(trajectory.positions_T3, key=lambda point: nearest_floor(floors, point[1])):
            floor.draw_path(list(points), colour)
            walked.add(floor)
        floor.draw_points(trajectory.positions_T3[-1], colour)
    return [floor for floor in floors if floor in walked]


def _data_url(picture: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    picture.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
