"""How many workers there are, and which job each takes next. Neither changes the dataset."""

import math
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from ovrl.errors import OvrlError

from .plan import Job

WORKER_BYTES = 2 << 30
"""Allowed for each worker, in RAM and on its GPU."""
MOST_THREADS = 4


@dataclass(frozen=True)
class Layout:
    workers: int
    threads: int
    cpus: float
    gpus: float
    """Each worker's share."""


def lay_out(resources: dict[str, float], asked: int | None, jobs: int, workers_per_gpu: int | None) -> Layout:
    """A worker per core, even with GPUs, which they share: loading a scene and encoding its frames is CPU work."""
    cores, gpus = max(int(resources.get("CPU", 0)), 1), int(resources.get("GPU", 0))
    if workers_per_gpu and not gpus:
        raise OvrlError("the device is cuda, but Ray sees no GPU; use --device cpu.")
    fitting = min(cores, max(int(resources.get("memory", 0) // WORKER_BYTES), 1))
    workers = min(asked or (min(fitting, gpus * workers_per_gpu) if workers_per_gpu else fitting), jobs)
    threads = min(max(cores // workers, 1), MOST_THREADS)
    gpu_share = _ray_share(1 / math.ceil(workers / gpus)) if workers_per_gpu else 0
    return Layout(workers, threads, min(threads, _ray_share(cores / workers)), gpu_share)


def _ray_share(amount: float) -> float:
    """Rounded down to Ray's unit, so that the shares fit."""
    return math.floor(amount * 10_000) / 10_000


class JobQueue:
    """A worker keeps to its own scenes, which it has loaded, and helps with the others' once none is unclaimed."""

    def __init__(self, jobs: list[Job], workers: int) -> None:
        self._waiting: dict[Path, deque[Job]] = {}
        for job in jobs:
            self._waiting.setdefault(job.path, deque()).append(job)
        self._unclaimed, self._workers = deque(self._waiting), workers

    def take(self, claimed: deque[Path]) -> tuple[Job, Path | None] | None:
        """A job, and the scene to load meanwhile. `claimed` is the worker's own list, which this keeps up."""
        while claimed and claimed[0] not in self._waiting:
            claimed.popleft()
        if not self._waiting:
            return None
        if not claimed:
            claimed.append(self._claim() or max(self._waiting, key=lambda scene: len(self._waiting[scene])))
        if len(claimed) == 1 and len(self._unclaimed) >= self._workers and (upcoming := self._claim()):
            claimed.append(upcoming)
        job = self._waiting[claimed[0]].popleft()
        if not self._waiting[job.path]:
            self.drop(job.path)
        return job, claimed[1] if len(claimed) > 1 else None

    def retry(self, job: Job) -> None:
        self._waiting.setdefault(job.path, deque()).appendleft(job)

    def drop(self, scene: Path) -> None:
        self._waiting.pop(scene, None)

    def _claim(self) -> Path | None:
        while self._unclaimed:
            if (scene := self._unclaimed.popleft()) in self._waiting:
                return scene
        return None
