"""A scene that is ready to render.

Shapes: T triangles, N cameras.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.render import cache as disk_cache
from ovrl.render import layout
from ovrl.render.instances import TriangleIds, instance_key, read_instance_mesh, triangle_ids
from ovrl.render.resident import Resident, triangle_records
from ovrl.scenes.mesh import Mesh, Up
from ovrl.scenes.reading import read_mesh, scene_key

if TYPE_CHECKING:
    import torch

_PATH_MARK = "\0"  # stands for the path in stored warnings: copies of a file share one cached scene


class Scene(Resident):
    """Made by `load_scene` or `prepare_scene`; `layout` describes its words."""

    def __init__(
        self, words: NDArray[np.int32], path: Path | None = None, key: str | None = None, cache: bool = True
    ) -> None:
        super().__init__(words)
        self.path = path
        self.key = key
        """A hash of the files that the scene came from."""
        self._cache = cache
        self._instances: Scene | TriangleIds | None = None

    def __repr__(self) -> str:
        count = self.words[layout.TRIANGLE_COUNT]
        return f"<Scene {self.path or 'in memory'}: {count:,} triangles, {self.nbytes / 1e6:,.1f} MB>"

    def __reduce__(self) -> tuple[object, ...]:
        # An address means nothing in a copy.
        return Scene, (self.words, self.path, self.key, self._cache)

    @property
    def up(self) -> Up:
        """The file's own up axis."""
        return "z" if self.words[layout.UP_IS_Z] else "y"

    @property
    def nbytes(self) -> int:
        """Memory taken on each device that renders it."""
        return self.words.nbytes + (self._instances.words.nbytes if self._instances else 0)

    @property
    def triangles(self) -> NDArray[np.float32]:
        """[T, 3, 3] in the world frame and the file's order; a new array each time."""
        records_T16 = triangle_records(self.words)
        count = len(records_T16)
        triangles_T9 = np.empty((count, 9), np.float32)
        triangles_T9[self.words[self.words[layout.ORDER_AT] :][:count]] = records_T16[:, :9].view(np.float32)
        return triangles_T9.reshape(count, 3, 3)

    @property
    def warnings(self) -> list[str]:
        """What the reader found odd about the file."""
        text = self.words[self.words[layout.WARNINGS_AT] :].view(np.uint8)[: self.words[layout.WARNINGS_BYTES]]
        return [line.replace(_PATH_MARK, str(self.path)) for line in json.loads(text.tobytes())]

    @property
    def bounds(self) -> NDArray[np.float32]:
        """[2, 3]: the low corner, then the high."""
        low_and_high = self.words[layout.HEADER_WORDS :][:6]  # node 0 is the root's parent
        return low_and_high.view(np.float32).reshape(2, 3).copy()

    def instances(self) -> Scene | TriangleIds:
        """The semantic mesh with ids for colours, or just the ids if it has this scene's triangles."""
        if self._instances is None:
            if (path := self.path) is None or self.key is None:
                raise OvrlError("a scene made in memory has no instance labels; use load_scene for semantic=True.")
            key = instance_key(path, self.key)
            painted = _load(path, key, lambda: read_instance_mesh(path, self.up), self._cache)
            found = triangle_ids(self.words, painted.words) or painted
            if self._instances is None:  # another thread's may be in use by a kernel already
                self._instances = found
        return self._instances


def addresses(scenes: list[Scene], device: torch.device, semantic: bool) -> NDArray[np.int64]:
    """[N, 2] for a kernel: each scene's address, then that of its triangles' ids, or 0."""
    known = {}
    for scene in dict.fromkeys(scenes):
        ids = scene.instances() if semantic else None
        known[scene] = scene.address(device), ids.address(device) if isinstance(ids, TriangleIds) else 0
    return np.array([known[scene] for scene in scenes], np.int64)


def prepare_scene(mesh: Mesh) -> Scene:
    """Make a mesh ready to render, without touching the disk."""
    from ovrl.render.packing import pack  # a cached scene loads without numba

    return Scene(pack(mesh))


def load_scene(path: str | Path, up: Up | None = None, *, cache: bool = True) -> Scene:
    """Read and prepare a scene, or map it from the cache.

    `up` is the file's up axis, found out if None. With `cache=False` nothing is written: for scenes seen once.
    """
    file = Path(path)
    key = scene_key(file, up)
    return _load(file, key, lambda: read_mesh(file, up), cache)


def _load(path: Path, key: str, read: Callable[[], Mesh], cache: bool) -> Scene:
    if (words := disk_cache.read(key)) is not None:
        scene = Scene(words, path.absolute(), key, cache)
        for warning in scene.warnings:  # as the reader did the first time
            logging.getLogger(__name__).warning(warning)
        return scene
    mesh = read()
    mesh = replace(mesh, warnings=tuple(line.replace(str(path), _PATH_MARK) for line in mesh.warnings))
    try:
        words = prepare_scene(mesh).words
    except OvrlError as error:
        raise OvrlError(f"{path}: {error}") from error
    if cache:
        disk_cache.write(key, words)
        if (mapped := disk_cache.read(key)) is not None:
            words = mapped
    return Scene(words, path.absolute(), key, cache)
