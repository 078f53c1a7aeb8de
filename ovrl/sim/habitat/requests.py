"""What a worker process is asked to do, and where it leaves frames.

Shapes: S sensors, N frames of the whole batch, V views of one scene, H x W pixels.
"""

import mmap
import os
from dataclasses import dataclass
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import Body, Camera

Sensor = Literal["rgb", "depth", "semantic"]

BYTES_PER_PIXEL = 4  # RGBA8, float32 metres and uint32 ids alike


@dataclass(frozen=True)
class Stage:
    config: str
    """A stage config file."""
    counts_from_zero: bool
    """Its semantic mesh uses 0 for an object, so the worker adds 1 wherever that mesh is hit."""


@dataclass(frozen=True)
class Views:
    stage: Stage
    slots: list[int]
    """[V] places in the batch."""
    poses: list[list[float]]
    """[V, 5]: the eye, yaw and pitch."""


@dataclass(frozen=True)
class Draw:
    """Answered once for each item of `views`, so that a crash can be laid at its scene."""

    views: list[Views]
    camera: Camera
    sensors: tuple[Sensor, ...]
    batch_size: int
    unload_first: bool


@dataclass(frozen=True)
class Bake:
    stage: Stage
    body: Body
    out: str


class SharedFrames:
    """A nameless file that several processes map. It vanishes with the last of them, however they end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.descriptor = file, file.fileno()
        self._bytes = np.empty(0, np.uint8)

    def pixels(self, sensors: int, batch_size: int, camera: Camera) -> NDArray[np.uint8]:
        """[S, N, H, W, 4], bottom row first as OpenGL reads it. The file grows as needed."""
        size = sensors * batch_size * camera.height * camera.width * BYTES_PER_PIXEL
        if size > len(self._bytes):
            if size > os.fstat(self.descriptor).st_size:
                os.ftruncate(self.descriptor, size)
            self._bytes = np.frombuffer(mmap.mmap(self.descriptor, size), np.uint8)
        return self._bytes[:size].reshape(sensors, batch_size, camera.height, camera.width, BYTES_PER_PIXEL)

    def close(self) -> None:
        self._file.close()
        self._bytes = np.empty(0, np.uint8)
