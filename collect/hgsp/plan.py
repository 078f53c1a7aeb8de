"""Cutting the work into shards. The plan follows from the scenes, the totals and the failures, never from timing."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ovrl.scenes.datasets import SceneFile, absolute
from ovrl.scenes.selection import Selection, shuffled
from ovrl.shards.manifest import HELD_OUT_FOLDER

LARGEST_SHARD = 2000
SMALLEST_SHARE = 128
"""Frames that are worth loading a scene for."""
SHARDS_WANTED = 64
"""So that even a single scene keeps a large machine busy."""


@dataclass(frozen=True)
class Job:
    """One shard to make."""

    name: str
    scene: str
    path: Path
    part: int
    """Counts the scene's shards, held-out ones included. Each has its own random stream."""
    frames: int
    held_out: bool


class Plan:
    """Grows by rounds: the first gives every scene its share, and each later one makes up for scenes that failed."""

    def __init__(self, selection: Selection, frames: int, held_out_frames: int) -> None:
        self.jobs: list[Job] = []
        self._selection, self._frames, self._held_out_frames = selection, frames, held_out_frames
        self._shard_frames = min(max(math.ceil(frames / SHARDS_WANTED), SMALLEST_SHARE), LARGEST_SHARD)
        self._numbers = {scene.name: number for number, scene in enumerate(selection.training + selection.held_out)}
        self._parts: Counter[str] = Counter()
        self.held_out_source = selection.held_out_source

    def next_round(self, failed: Collection[str]) -> list[Job]:
        """Drop the failed scenes' jobs, and add those that complete the totals. `jobs` is empty if no scene is left."""
        first = not self._parts
        training = [scene for scene in self._selection.training if scene.name not in failed]
        held_out = [scene for scene in self._selection.held_out if scene.name not in failed]
        self.jobs = [job for job in self.jobs if training and job.scene not in failed]
        if not training:
            return []
        if not held_out:
            held_out, self.held_out_source = training, "separate trajectories"
        added = self._share_out(self._frames, training, 1 if first else SMALLEST_SHARE, held_out=False)
        added += self._share_out(self._held_out_frames, held_out, SMALLEST_SHARE, held_out=True)
        self.jobs += added
        return added

    def _share_out(self, total: int, scenes: list[SceneFile], smallest_share: int, held_out: bool) -> list[Job]:
        given: Counter[str] = Counter()
        for job in self.jobs:
            given[job.scene] += job.frames * (job.held_out == held_out)
        if not (lacking := total - given.total()):
            return []
        takers = sorted(shuffled(scenes), key=lambda scene: given[scene.name])[: max(lacking // smallest_share, 1)]
        jobs = []
        for scene, share in zip(takers, _split(lacking, len(takers)), strict=True):
            for frames in _split(share, math.ceil(share / self._shard_frames)):
                part = self._parts[scene.name]
                self._parts[scene.name] += 1
                name = f"{HELD_OUT_FOLDER + '/' if held_out else ''}{self._numbers[scene.name]:05d}-{part:03d}.tar"
                jobs.append(Job(name, scene.name, absolute(scene.path), part, frames, held_out))
        return jobs


def _split(total: int, count: int) -> list[int]:
    return [total // count + (index < total % count) for index in range(count)]
