"""Keeps scenes resident under a memory budget, and loads the next ones in the background."""

import logging
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path

import torch

from ovrl.errors import OvrlError
from ovrl.render.arguments import checked_device, memory_bytes
from ovrl.render.scene import Scene, load_scene
from ovrl.scenes.mesh import Up

MAX_RESIDENT = 512  # a mapped scene holds a file open, and the usual limit is 1,024
_AHEAD_SHARE = 0.25
_LOADERS = 2


class ScenePool:
    """Scenes by path; the least recently used go first. Threads may share a pool.

    The default budget is half the machine's memory, or a third of the GPU's. An evicted scene lives on while
    a caller holds it, and one scene stays however large it is. `cache` is passed to `load_scene`.
    """

    def __init__(
        self,
        device: str | torch.device = "cpu",
        budget_bytes: float | None = None,
        up: Up | None = None,
        *,
        cache: bool = True,
    ) -> None:
        self._device = checked_device(device)
        default_budget = memory_bytes(self._device) // (3 if self._device.type == "cuda" else 2)
        self.budget_bytes = default_budget if budget_bytes is None else budget_bytes
        if not self.budget_bytes >= 0:
            raise OvrlError(f"budget_bytes is {budget_bytes}; give a number of bytes, or None for the default.")
        self._up, self._cache = up, cache
        self._resident: OrderedDict[Path, Scene] = OrderedDict()
        self._ahead: set[Path] = set()  # resident, but not asked for yet
        self._queue: OrderedDict[Path, None] = OrderedDict()
        self._gets = 0
        self._last_get: dict[Path, int] = {}
        self._warned = False
        self._lock = threading.Lock()
        self._loading: dict[Path, Future[Scene]] = {}
        self._loaders: set[threading.Thread] = set()
        _POOLS.add(self)

    def __contains__(self, path: str | Path) -> bool:
        return Path(path) in self._resident

    @property
    def nbytes(self) -> int:
        """Memory taken by the resident scenes."""
        with self._lock:
            return self._bytes(self._resident)

    def get(self, path: str | Path) -> Scene:
        """The scene, waiting for it if it is not resident."""
        path = path if isinstance(path, Path) else Path(path)
        with self._lock:
            self._gets += 1
            gap, self._last_get[path] = self._gets - self._last_get.get(path, -MAX_RESIDENT), self._gets
            if path in self._resident:
                self._claim(path)
                return self._resident[path]
            self._queue.pop(path, None)
            if mine := path not in self._loading:
                self._loading[path] = Future()
            arrival = self._loading[path]
        if mine:
            self._load(path)
        scene = arrival.result()
        with self._lock:
            self._claim(path)
            # Asked for lately, yet gone.
            if gap < MAX_RESIDENT and len(self._resident) > 1 and not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning(
                    "The scenes in use do not fit in the pool's %.1f GB and are being reloaded; use fewer at once.",
                    self.budget_bytes / 1e9,
                )
        return scene

    def prefetch(self, paths: Iterable[str | Path]) -> None:
        """Load these in the background, in order, at most a quarter of the budget ahead. Errors wait for `get`."""
        with self._lock:
            for path in map(Path, paths):
                if path in self._resident:
                    self._resident.move_to_end(path)
                else:
                    self._queue[path] = None
            self._start_loaders()

    def release(self, path: str | Path) -> None:
        """Let go of a scene that will not be needed again."""
        path = Path(path)
        with self._lock:
            for table in (self._resident, self._queue, self._last_get):
                table.pop(path, None)
            self._claim(path)

    def wait(self) -> None:
        """Return once nothing is loading in the background."""
        while True:
            with self._lock:
                if not self._loaders:
                    return
                loader = next(iter(self._loaders))
            loader.join()

    def close(self) -> None:
        """Stop loading ahead, and let go of every scene."""
        with self._lock:
            self._queue.clear()
        self.wait()
        with self._lock:
            self._resident.clear()
            self._ahead.clear()
            self._last_get.clear()

    def _bytes(self, paths: Iterable[Path]) -> int:
        return sum(self._resident[path].nbytes for path in paths)

    def _claim(self, path: Path) -> None:
        if path in self._resident:
            self._resident.move_to_end(path)
        self._ahead.discard(path)
        self._start_loaders()

    def _start_loaders(self) -> None:
        while self._queue and len(self._loaders) < _LOADERS and self._has_room_ahead():
            path, _ = self._queue.popitem(last=False)
            if path not in self._resident and path not in self._loading:
                self._loading[path] = Future()
                loader = threading.Thread(target=self._load_ahead, args=(path,), name="ovrl-scenes")
                self._loaders.add(loader)
                loader.start()

    def _has_room_ahead(self) -> bool:
        count = len(self._ahead) + len(self._loaders)
        if not self._resident:
            return count == 0  # nothing yet says how large a scene is
        typical = self._bytes(self._resident) / len(self._resident)
        return count < _AHEAD_SHARE * MAX_RESIDENT and count * typical < _AHEAD_SHARE * self.budget_bytes

    def _load_ahead(self, path: Path) -> None:
        self._load(path)
        with self._lock:
            self._loaders.remove(threading.current_thread())
            if threading.main_thread().is_alive():  # or a long queue would hold up the exit
                self._start_loaders()

    def _load(self, path: Path) -> None:
        """Settle the path's future. A failure is not kept, so a repaired file can be asked for again."""
        try:
            scene = load_scene(path, self._up, cache=self._cache)
            scene.address(self._device)
        except BaseException as error:
            with self._lock:
                self._last_get.pop(path, None)
                self._loading.pop(path).set_exception(error)
            return
        with self._lock:
            self._resident[path] = scene
            self._ahead.add(path)
            excess = self._bytes(self._resident) - self.budget_bytes
            while len(self._resident) > (1 if excess > 0 else MAX_RESIDENT):
                oldest, evicted = self._resident.popitem(last=False)
                self._ahead.discard(oldest)
                excess -= evicted.nbytes
            self._loading.pop(path).set_result(scene)


def _finish_loading() -> None:
    """A fork would inherit the locks that loaders hold (numba's, an import's), but no thread to release them."""
    for pool in list(_POOLS):
        pool.wait()


_POOLS: weakref.WeakSet[ScenePool] = weakref.WeakSet()
os.register_at_fork(before=_finish_loading)
