"""The back-end interface on habitat-sim's own renderer, semantic sensor and pathfinder.

Shapes: N cameras, S sensors, H x W pixels.
"""

import importlib
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.files import atomic_path, cache_folder
from ovrl.navmesh.cache import shipped_navmesh
from ovrl.render.arguments import check_lens, checked_device, checked_poses, memory_bytes
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import scene_key
from ovrl.sim.backend import Body, Camera, Frames, Pathfinder
from ovrl.sim.habitat.labels import id_table, read_labels
from ovrl.sim.habitat.materials import check_materials
from ovrl.sim.habitat.placement import Placement
from ovrl.sim.habitat.requests import BYTES_PER_PIXEL, Bake, Draw, Sensor, SharedFrames, Stage, Views
from ovrl.sim.habitat.stages import write_stage
from ovrl.sim.habitat.worker import INSTEAD, QUIET, Worker

INSTALL_GUIDE = "https://github.com/facebookresearch/habitat-sim#installation"
MAX_WORKERS = 8


class HabitatBackend:
    """Workers start when they are first needed, and again after a failure or `close`."""

    name = "habitat"

    def __init__(self, device: str = "cpu", up: Up | None = None, workers: int | None = None) -> None:
        """`workers` is the most drawing processes: by default one for each of torch's threads, up to 8."""
        self.version = _import_habitat()
        self._device, self._up = checked_device(device), up
        self._max_workers = workers or min(MAX_WORKERS, torch.get_num_threads())
        self._stages: dict[Path, Stage] = {}
        self._id_tables: dict[Path, NDArray[np.int32]] = {}
        self._pathfinders: dict[Path, dict[Body, Pathfinder]] = defaultdict(dict)
        self._drawing, self._baking = threading.Lock(), threading.Lock()
        self._baker: Worker | None = None
        self._workers: list[Worker] = []
        self._placement: Placement[Path] = Placement(self._max_workers)

    def render(
        self,
        scenes: Sequence[Path],
        eyes: ArrayLike,
        yaws: ArrayLike,
        pitches: ArrayLike | None,
        camera: Camera,
        *,
        depth: bool = False,
        semantic: bool = False,
    ) -> Frames:
        check_lens(camera.width, camera.height, camera.hfov)
        eyes_N3, *angles = checked_poses(eyes, yaws, pitches)
        if len(scenes) != len(eyes_N3):
            raise OvrlError(f"There are {len(scenes)} scenes for {len(eyes_N3)} eyes; give one for each eye.")
        poses_N5 = np.column_stack([eyes_N3, *(np.broadcast_to(angle, len(scenes)) for angle in angles)]).tolist()
        slots: dict[Path, list[int]] = defaultdict(list)
        for slot, scene in enumerate(scenes):
            slots[scene].append(slot)
        views = {
            scene: Views(self._stage(scene), places, [poses_N5[slot] for slot in places])
            for scene, places in slots.items()
        }
        id_tables = [self._id_table(scene) for scene in scenes] if semantic else []
        wanted: dict[Sensor, bool] = {"rgb": True, "depth": depth, "semantic": semantic}
        sensors = tuple(sensor for sensor in wanted if wanted[sensor])
        shared_bytes = len(sensors) * len(scenes) * camera.width * camera.height * BYTES_PER_PIXEL
        if 2 * shared_bytes > memory_bytes(self._device):
            raise OvrlError(f"These frames need {2 * shared_bytes / 1e9:,.0f} GB of memory; render fewer at a time.")

        with self._using_workers():
            self._start_workers(max(1, len(views)))
            pixels_SNHW4 = self._frames.pixels(len(sensors), len(scenes), camera)
            shares = self._placement.split(list(views))
            for worker, share, unload_first in shares:
                request = Draw([views[scene] for scene in share], camera, sensors, len(scenes), unload_first)
                self._workers[worker].send(request)
            for worker, share, _ in shares:
                for scene in share:
                    self._workers[worker].wait_for(scene)
            for table, ids_HW1 in zip(id_tables, pixels_SNHW4[-1].view(np.int32), strict=semantic):
                ids_HW1[:] = table.take(ids_HW1, mode="clip")
            # Flipping copies, so the frames outlive the next batch.
            read = dict(zip(sensors, torch.from_numpy(pixels_SNHW4).to(self._device), strict=True))
            return Frames(
                read["rgb"][..., :3].flip(1),
                read["depth"].view(torch.float32)[..., 0].flip(1) if depth else None,
                read["semantic"].view(torch.int32)[..., 0].flip(1) if semantic else None,
            )

    def pathfinder(self, scene: Path, body: Body) -> Pathfinder:
        from ovrl.sim.habitat.pathfinder import HabitatPathfinder  # imports habitat-sim, which may be missing

        known = self._pathfinders[scene]
        if body not in known:
            known[body] = HabitatPathfinder(shipped_navmesh(scene, body, self._up) or self._rebuild(scene, body))
        return known[body]

    def labels(self, scene: Path) -> dict[int, str]:
        return read_labels(scene)

    def prefetch(self, scenes: Sequence[Path]) -> None:
        """Only starts the workers: a simulator cannot load one scene while it draws another."""
        with self._using_workers():
            self._start_workers(len(set(scenes)))

    def release(self, scene: Path) -> None:
        with self._drawing:
            self._placement.release(scene)
        for known in (self._stages, self._id_tables, self._pathfinders):
            known.pop(scene, None)

    def close(self) -> None:
        self._stop_workers()
        self._stop_baker()

    def check(self) -> None:
        """Raise unless a worker can start EGL."""
        with self._using_workers():
            self._start_workers(1)
            self._workers[0].wait_until_started()

    def _stage(self, scene: Path) -> Stage:
        if scene not in self._stages:
            check_materials(scene)
            self._stages[scene] = write_stage(scene, self._up)
        return self._stages[scene]

    def _id_table(self, scene: Path) -> NDArray[np.int32]:
        if scene not in self._id_tables:
            self._id_tables[scene] = id_table(self.labels(scene))
        return self._id_tables[scene]

    @contextmanager
    def _using_workers(self) -> Iterator[None]:
        with self._drawing:
            try:
                yield
            except BaseException:
                self._stop_workers()  # or answers still on their way would be taken for the next batch's
                raise

    def _start_workers(self, scene_count: int) -> None:
        while len(self._workers) < self._placement.widen(scene_count):
            if not self._workers:
                self._frames = SharedFrames(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the workers
            self._workers.append(Worker(self._device.index if self._device.type == "cuda" else -1, self._frames))

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.close()
            self._frames.close()
        self._workers, self._placement = [], Placement(self._max_workers)

    def _rebuild(self, scene: Path, body: Body) -> Path:
        name = f"{scene_key(scene, self._up)}-{body.height}-{body.radius}-{self.version}.navmesh"
        navmesh = cache_folder("habitat-navmeshes") / name
        with self._baking:
            if not navmesh.is_file():
                stage = write_stage(scene, self._up)
                self._baker = self._baker or Worker()
                try:
                    with atomic_path(navmesh) as partial:
                        self._baker.send(Bake(stage, body, str(partial.absolute())))
                        self._baker.wait_for(scene)
                except BaseException:
                    self._stop_baker()
                    raise
        return navmesh

    def _stop_baker(self) -> None:
        if self._baker:
            self._baker.close()
        self._baker = None


def check_habitat(device: str = "cpu") -> str:
    """habitat-sim's version, once it has started EGL on `device`; else an error that says why not."""
    with closing(HabitatBackend(device)) as backend:
        backend.check()
        return backend.version


def _import_habitat() -> str:
    os.environ.update(QUIET | os.environ)
    try:
        return importlib.import_module("habitat_sim").__version__
    except ImportError as error:
        raise OvrlError(f"habitat-sim cannot be imported ({error}); see {INSTALL_GUIDE}, or {INSTEAD}.") from error
