"""Labelled frames: a sample of the explorer's views for training a detector, and fresh views for scoring one."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ovrl.mapping.labels import SimulatorLabels
from ovrl.pictures import contact_sheet, draw_objects, save_picture
from ovrl.runs.progress import Progress
from ovrl.scenes.datasets import SceneFile
from ovrl.scenes.selection import Selection, name_hash
from ovrl.shards.images import decode_image
from ovrl.shards.index import open_dataset
from ovrl.shards.manifest import HELD_OUT, LABELLED_FOLDER, SEEN, TRAIN, Manifest, Shard
from ovrl.shards.objects import decode_mask, find_objects
from ovrl.shards.writer import Sample, write_shard
from ovrl.sim.backend import Action, Backend
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.training.processes import World

from .config import EclConfig
from .explorer import Walk
from .walkers import MOVES, Floor, camera_of

SHARD_FRAMES = 2000
AT_ONCE = 16
JPEG_QUALITY = 90
TRIES_PER_FRAME = 20
HEAD_START = 1.05
"""The quota runs ahead of the steps, so that a last rollout with few objects in view leaves none missing."""
SHEET_FRAMES, SHEET_HEIGHT = 24, 192


class Place(NamedTuple):
    scene: Path
    position_3: NDArray[np.float32]
    yaw: float
    trajectory: int
    step: int = 0
    action: int = Action.STOP


class Gatherer:
    """`saved` is its last `state`. Shards that were written after that are removed, to be gathered again."""

    def __init__(
        self,
        config: EclConfig,
        selection: Selection,
        backend: Backend,
        world: World,
        run: Path,
        saved: Sequence[dict[str, Any]],
    ) -> None:
        self._config, self._selection, self._backend, self._world = config, selection, backend, world
        self.folder, self._labels = run / LABELLED_FOLDER, SimulatorLabels(backend, config.categories)
        self._names = {scene.path: scene.name for scene in (*selection.training, *selection.held_out)}
        self._shards, self._waiting = [Shard(**shard) for shard in saved], list[Sample]()
        self.count = sum(shard.frames for shard in self._shards)
        if world.is_main:
            for path in set((self.folder / TRAIN).glob("*.tar")) - {
                self.folder / TRAIN / each.name for each in self._shards
            }:
                path.unlink()
        world.barrier()

    def sample(self, walk: Walk, update: int, share_done: float, rng: np.random.Generator) -> None:
        """Keep as many of the walk's frames as bring the count up to date."""
        config, (steps, size) = self._config, walk.yaws_TE.shape
        due = math.ceil(config.labelled.frames * min(share_done * HEAD_START, 1))
        first = update * config.batch.environments + self._world.share(config.batch.environments).start
        actions_TE = MOVES[walk.actions_TE.cpu().numpy()]
        places = (
            Place(walk.scenes_TE[t][e], walk.positions_TE3[t, e], walk.yaws_TE[t, e], first + e, t, actions_TE[t, e])
            for t, e in (divmod(index, size) for index in rng.permutation(steps * size).tolist())
        )
        kept = list(islice(self._label(places), len(self._world.share(due - self.count))))
        self._waiting += kept
        counts = self._world.gather((len(kept), len(self._waiting)))
        self.count += sum(new for new, _ in counts)
        if max(waiting for _, waiting in counts) >= SHARD_FRAMES:
            self.state()

    def state(self) -> list[dict[str, Any]]:
        """Write what is waiting, and list every device's shards."""
        name = f"{len(self._shards) + self._world.rank:05d}-{self.count:07d}.tar"
        own = [write_shard(self.folder / TRAIN, name, self._waiting)] if self._waiting else []
        self._shards += [shard for shards in self._world.gather(own) for shard in shards]
        self._waiting = []
        return list(map(asdict, self._shards))

    def finish(self) -> None:
        sizes, selection = self._config.labelled, self._selection
        datasets = {
            TRAIN: self._shards,
            SEEN: self._fresh_views(SEEN, selection.training, sizes.per_training_scene),
            HELD_OUT: self._fresh_views(HELD_OUT, selection.held_out, sizes.per_held_out_scene),
        }
        if not self._world.is_main:
            return
        settings = {"categories": self._config.categories, "height": sizes.height, "sim": self._config.sim}
        for name, shards in datasets.items():
            if shards:
                origin = {"explorer": self._config.explorer} if name == TRAIN else {}
                Manifest(shards=shards, name="labelled frames", settings=settings | origin).save(self.folder / name)
        if self._shards:
            self._draw_sheet()

    def _fresh_views(self, name: str, scenes: Sequence[SceneFile], count: int) -> list[Shard]:
        """From random poses that depend on the scene alone, so that every run's detector is scored on the same."""
        own, shards = list(enumerate(scenes))[self._world.rank :: self._world.size], []
        with Progress(f"label {name}", len(own), "scenes", quiet=not (own and self._world.is_main)) as progress:
            for number, scene in own:
                floor = Floor.of(self._backend.pathfinder(scene.path, OBJECTNAV.body), max(count, 256))
                rng = np.random.default_rng(name_hash(scene.name))
                places = (
                    Place(scene.path, rng.choice(floor.points_K3), rng.uniform(-math.pi, math.pi), index)
                    for index in range(count * TRIES_PER_FRAME)
                )
                if samples := list(islice(self._label(places), count)):
                    shards.append(write_shard(self.folder / name, f"{number:05d}.tar", samples))
                progress.advance()
        return sorted((shard for each in self._world.gather(shards) for shard in each), key=lambda shard: shard.name)

    def _label(self, places: Iterable[Place]) -> Iterator[Sample]:
        """Those that show an object."""
        camera, places = camera_of(self._config.labelled.height), iter(places)
        while chunk := list(islice(places, AT_ONCE)):
            scenes, positions, yaws, *_ = zip(*chunk, strict=True)
            frames = self._backend.render(
                scenes, OBJECTNAV.eyes(np.stack(positions)), yaws, None, camera, semantic=True
            )
            assert frames.semantic is not None
            images = (each.cpu().numpy() for each in (frames.rgb, frames.semantic, self._labels(scenes, frames)[0]))
            for place, rgb_HWC, instances_HW, classes_HW in zip(chunk, *images, strict=True):
                if objects := find_objects(rgb_HWC, instances_HW, classes_HW, self._config.categories):
                    Image.fromarray(rgb_HWC).save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
                    yield Sample(
                        scene=self._names[place.scene], trajectory=place.trajectory, step=place.step,
                        position=tuple(place.position_3.tolist()), yaw=float(place.yaw), action=int(place.action),
                        jpeg=jpeg.getvalue(), objects=objects,
                    )  # fmt: skip

    def _draw_sheet(self) -> None:
        images, pictures = open_dataset(self.folder / TRAIN).train, []
        for index in np.unique(np.linspace(0, len(images) - 1, SHEET_FRAMES).astype(int)).tolist():
            objects = [
                (each["category"], each["box"], decode_mask(each["mask"])) for each in images.label(index)["objects"]
            ]
            rgb_HWC = decode_image(images, index).permute(1, 2, 0).numpy()
            pictures.append(draw_objects(rgb_HWC, objects, SHEET_HEIGHT))
        save_picture(self.folder / "contact-sheet.jpg", contact_sheet(pictures, 6))
