"""The default back end: our own ray caster and navmesh."""

from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path

from numpy.typing import ArrayLike

from ovrl.navmesh.cache import navmesh_for
from ovrl.render.frames import render
from ovrl.render.pool import ScenePool
from ovrl.scenes.mesh import Up
from ovrl.sim.backend import Body, Camera, Frames, Pathfinder

RESIDENT_NAVMESHES = 2048


class EmbeddedBackend:
    name = "embedded"

    def __init__(self, device: str = "cpu", up: Up | None = None) -> None:
        self.version = version("ovrl")
        self._device = device
        self._pool = ScenePool(device=device, up=up)
        self._navmesh = lru_cache(RESIDENT_NAVMESHES)(partial(navmesh_for, up=up))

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
        loaded = {path: self._pool.get(path) for path in dict.fromkeys(scenes)}
        return render(
            [loaded[path] for path in scenes], eyes, yaws, pitches, camera.width, camera.height, camera.hfov,
            depth=depth, device=self._device, semantic=semantic,
        )  # fmt: skip

    def pathfinder(self, scene: Path, body: Body) -> Pathfinder:
        return self._navmesh(scene, body)

    def prefetch(self, scenes: Sequence[Path]) -> None:
        self._pool.prefetch(scenes)

    def close(self) -> None:
        self._pool.close()
