"""One worker: a job in, a shard out. It needs nothing but the scene's files and the output folder.

Shapes: N frames.
"""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovrl.errors import OvrlError
from ovrl.faults import is_out_of_memory
from ovrl.render.toolchain import check_triton
from ovrl.scenes.selection import name_hash
from ovrl.shards.writer import Sample, write_shard
from ovrl.sim.backend import IMAGENAV_BODY, Camera, open_backend

from .config import CollectConfig
from .plan import LARGEST_SHARD, Job
from .receipts import Failure, Outcome, Receipt, fingerprint


@dataclass(frozen=True)
class Setup:
    config: CollectConfig
    folder: Path
    """Absolute, and the same on every node."""
    any_scene: Path


class Collector:
    def open(self, setup: Setup, threads: int) -> None:
        """Apart from `__init__`, whose errors Ray reports only as a dead actor."""
        for path in (setup.folder, setup.any_scene.parent):
            if not path.is_dir():
                raise OvrlError(f"{socket.gethostname()} cannot see {path}; use a folder that all the nodes share.")
        if (setup.config.sim, setup.config.device) == ("embedded", "cuda"):
            check_triton()  # or every scene would be blamed
        self._config, self._folder = setup.config, setup.folder
        self._backend = open_backend(setup.config.sim, setup.config.device, setup.config.up, cache=False)
        self._threads = ThreadPoolExecutor(threads)
        self._resident: set[Path] = set()
        self._fingerprints: dict[Path, str] = {}

    def collect(self, job: Job, upcoming: Path | None = None) -> Outcome:
        """A scene that cannot serve gives a Failure. Trouble with the machine, such as a full disk, is raised."""
        wanted = {job.path, upcoming or job.path}
        for scene in self._resident - wanted:
            self._backend.release(scene)
        self._resident = wanted
        try:
            if job.path not in self._fingerprints:
                self._fingerprints = {job.path: fingerprint(job.path, self._config.up)}
        except (OSError, OvrlError) as error:
            return Failure(str(error), unloadable=True)
        try:
            self._backend.prefetch([job.path, upcoming] if upcoming else [job.path])
            return self._write(job)
        except OvrlError as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            return Failure(str(error), unloadable=True)

    def close(self) -> None:
        self._threads.shutdown()
        self._backend.close()

    def _write(self, job: Job) -> Outcome:
        from .jpegs import render_jpegs  # these load torch and numba, which the driver does without
        from .walks import PAPER_RULE, RULES, walks

        config = self._config
        rng = np.random.default_rng([config.seed, name_hash(job.scene), job.part])
        labels: list[dict] = []
        pathfinder = self._backend.pathfinder(job.path, IMAGENAV_BODY)
        for number, (walk, rule) in enumerate(walks(pathfinder, rng)):
            trajectory = job.part * LARGEST_SHARD + number
            steps = enumerate(zip(walk.positions.tolist(), walk.yaws.tolist(), walk.actions.tolist(), strict=True))
            labels += [
                {"trajectory": trajectory, "step": step, "position": position, "yaw": yaw, "action": action}
                for step, (position, yaw, action) in steps
            ]
            shortened_to = None if rule is PAPER_RULE else min(rule.distances)
            if len(labels) >= job.frames:
                break
        else:
            return Failure(
                f"it has no room for a walk of {min(RULES[-1].distances):g} m ({pathfinder.area:.1f} m2 are "
                "navigable); check that it is in metres, and try --up."
            )
        del labels[job.frames :]  # the last walk is cut short, so that the total is exact

        eyes_N3 = np.array([label["position"] for label in labels]) + np.array([0, IMAGENAV_BODY.eye_height, 0])
        yaws_N = np.array([label["yaw"] for label in labels])
        camera = Camera(config.size, config.size, config.hfov)
        jpegs = render_jpegs(self._backend, job.path, eyes_N3, yaws_N, camera, config.quality, self._threads)
        samples = (
            Sample(scene=job.scene, jpeg=jpeg, blank=blank, **label)
            for label, (jpeg, blank) in zip(labels, jpegs, strict=True)
        )
        shard = write_shard(self._folder, job.name, samples)
        return Receipt(shard, self._fingerprints[job.path], self._backend.version, shortened_to)
