"""Which worker draws which scene, so that scenes are rarely loaded twice."""

import math
from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

Scene = TypeVar("Scene", bound=Hashable)

SPARE_SCENES = 2


class Share(NamedTuple, Generic[Scene]):
    worker: int
    scenes: list[Scene]
    unload_first: bool


class Placement(Generic[Scene]):
    """A scene stays with its worker. There is a worker for each scene of the widest batch, up to `max_workers`.

    A worker can only unload all its scenes at once. It does so on passing twice its part of the widest batch, so
    memory is bounded, and scenes still in use are loaded again at most about as often as new ones arrive.
    """

    def __init__(self, max_workers: int) -> None:
        self._max_workers = max_workers
        self._widest = 0
        self._held: list[set[Scene]] = []
        self._released: set[Scene] = set()

    def release(self, scene: Scene) -> None:
        """A worker that holds only released scenes unloads them before it loads another."""
        self._released.add(scene)

    def widen(self, scene_count: int) -> int:
        """Expect batches of this many different scenes. Returns how many workers they need."""
        self._widest = max(self._widest, scene_count)
        self._held += [set() for _ in range(len(self._held), min(self._widest, self._max_workers))]
        return len(self._held)

    def split(self, scenes: Sequence[Scene]) -> list[Share[Scene]]:
        """Share out one batch's different scenes."""
        workers = range(self.widen(max(1, len(scenes))))
        shares = [[scene for scene in scenes if scene in held] for held in self._held]
        for scene in scenes:
            if not any(scene in held for held in self._held):
                shares[min(workers, key=lambda worker: (len(shares[worker]), len(self._held[worker])))].append(scene)
        capacity = 2 * math.ceil(self._widest / len(workers)) + SPARE_SCENES
        self._released.difference_update(scenes)
        result = []
        for worker, (share, held) in enumerate(zip(shares, self._held, strict=True)):
            if share:
                unload = len(held.union(share)) > capacity or (bool(held) and held <= self._released)
                if unload:
                    held.clear()
                held.update(share)
                result.append(Share(worker, share, unload))
        return result
