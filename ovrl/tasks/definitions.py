"""The two benchmarks' rules."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import IMAGENAV_BODY, IMAGENAV_CAMERA, OBJECTNAV_BODY, OBJECTNAV_CAMERA, Body, Camera

TaskName = Literal["imagenav", "objectnav"]

ANGLE_SUCCESS_RADIANS = math.radians(25)


@dataclass(frozen=True)
class Task:
    name: TaskName
    body: Body
    camera: Camera
    actions: int
    """The first this many of `Action` are allowed."""
    max_steps: int
    success_distance: float
    """Geodesic metres to the goal (ImageNav) or to the nearest view point (ObjectNav)."""

    def eyes(self, feet_N3: NDArray[np.floating]) -> NDArray[np.floating]:
        return feet_N3 + np.array([0, self.body.eye_height, 0], np.float32)


IMAGENAV = Task("imagenav", IMAGENAV_BODY, IMAGENAV_CAMERA, actions=4, max_steps=1000, success_distance=1.0)
OBJECTNAV = Task("objectnav", OBJECTNAV_BODY, OBJECTNAV_CAMERA, actions=6, max_steps=500, success_distance=0.1)
TASKS: dict[str, Task] = {task.name: task for task in (IMAGENAV, OBJECTNAV)}
