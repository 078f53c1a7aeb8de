"""The default back end: our own ray caster and navmesh."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from numpy.typing import ArrayLike

from ovrl.navmesh.cache import navmesh_for
from ovrl.render.frames import render
from ovrl.render.pool import ScenePool
from ovrl.scenes.mesh import Up
from ovrl.scenes.semantics import read_instances
from ovrl.sim.backend import Body, Camera, Frames, Pathfinder


class EmbeddedBackend:
    name = "embedded"

    def __init__(self, device: str = "cpu", up: Up | None = None, cache: bool = True) -> None:
        self.version = version("ovrl")
        self._device, self._up = device, up
        self._pool = ScenePool(device=device, up=up, cache=cache)
        self._navmeshes: dict[Path, dict[Body, Pathfinder]] = {}  # small enough to keep them all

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
        known = self._navmeshes.setdefault(scene, {})
        if body not in known:
            known[body] = navmesh_for(scene, body, self._up)
        return known[body]

    def labels(self, scene: Path) -> dict[int, str]:
        return {key: instance.category for key, instance in read_instances(scene).items()}

    def prefetch(self, scenes: Sequence[Path]) -> None:
        self._pool.prefetch(scenes)

    def release(self, scene: Path) -> None:
        self._pool.release(scene)
        self._navmeshes.pop(scene, None)

    def close(self) -> None:
        self._pool.close()
