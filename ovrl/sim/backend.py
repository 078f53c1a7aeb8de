"""What a simulator must answer: frames for poses, and navmesh queries. All else is written once, above it.

The frame is Habitat's: metres, +Y up; yaw 0 looks along -Z; turning left and looking up are positive.
Shapes: N queries or cameras, G goals, K path corners, T triangles, H x W pixels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import ArrayLike, NDArray

    from ovrl.scenes.mesh import Up

SimName = Literal["embedded", "habitat"]

STEP_METRES = 0.25
TURN_DEGREES = 30.0


class Action(IntEnum):
    STOP = 0
    MOVE_FORWARD = 1
    TURN_LEFT = 2
    TURN_RIGHT = 3
    LOOK_UP = 4
    LOOK_DOWN = 5


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    hfov: float
    """Degrees across the width."""

    def at_height(self, height: int) -> Camera:
        """The same view at another resolution."""
        return Camera(height * self.width // self.height, height, self.hfov)


@dataclass(frozen=True)
class Body:
    height: float
    radius: float
    eye_height: float
    sliding: bool
    sticky_walls: bool = False
    """Without sliding, a wall may hold the agent for good once it is touched, as in habitat-sim v0.3.4."""


IMAGENAV_BODY = Body(height=1.5, radius=0.1, eye_height=1.25, sliding=True)
OBJECTNAV_BODY = Body(height=0.88, radius=0.18, eye_height=0.88, sliding=False)
IMAGENAV_CAMERA = Camera(width=128, height=128, hfov=90.0)
OBJECTNAV_CAMERA = Camera(width=640, height=480, hfov=79.0)


@dataclass(frozen=True)
class Frames:
    rgb: torch.Tensor
    """uint8 [N, H, W, 3]; black where nothing is hit."""
    depth: torch.Tensor | None = None
    """float32 [N, H, W], metres along the optical axis; 0 where nothing is hit."""
    semantic: torch.Tensor | None = None
    """int32 [N, H, W] instance ids; 0 is unknown."""


class GoalSet(Protocol):
    """Goals prepared for repeated queries."""

    @property
    def points(self) -> NDArray[np.float32]:
        """[G, 3]"""

    def distance(self, starts: ArrayLike) -> NDArray[np.float32]:
        """[N] geodesic distance to the nearest goal; inf if none can be reached."""


class Pathfinder(Protocol):
    """One scene's navmesh for one body. Points are [N, 3]."""

    @property
    def area(self) -> float: ...

    @property
    def triangles(self) -> NDArray[np.float32]:
        """[T, 3, 3]: the navigable surface, for maps and for sampling."""

    def step(self, origins: ArrayLike, targets: ArrayLike, sliding: bool = True) -> NDArray[np.float32]:
        """[N, 3] where each move ends."""

    def distance(self, starts: ArrayLike, goals: ArrayLike) -> NDArray[np.float32]:
        """[N] geodesic distances; inf where there is no path."""

    def goal_set(self, goals: ArrayLike) -> GoalSet: ...

    def path(self, start: ArrayLike, goal: ArrayLike) -> NDArray[np.float32] | None:
        """[K, 3] corners from start to goal, or None."""

    def snap(self, points: ArrayLike) -> NDArray[np.float32]:
        """[N, 3] nearest navigable points; NaN where none is near."""

    def is_navigable(self, points: ArrayLike) -> NDArray[np.bool_]: ...

    def clearance(self, points: ArrayLike, limit: float = 2.0) -> NDArray[np.float32]:
        """[N] horizontal distance to the closest wall of the navmesh, at most `limit`."""

    def random_points(self, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """[count, 3], uniform by area over all islands, and decided by `rng` alone."""


class Backend(Protocol):
    name: str
    version: str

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
        """One frame per pose, each in its own scene, on the back end's device."""

    def pathfinder(self, scene: Path, body: Body) -> Pathfinder: ...

    def labels(self, scene: Path) -> dict[int, str]:
        """The annotators' name for each instance id of the semantic frames. An error if the scene has none."""

    def prefetch(self, scenes: Sequence[Path]) -> None:
        """Start loading scenes that will be rendered soon."""

    def release(self, scene: Path) -> None:
        """Free a scene that will not be needed again."""

    def close(self) -> None: ...


def open_backend(sim: SimName = "embedded", device: str = "cpu", up: Up | None = None, cache: bool = True) -> Backend:
    """Start a simulator. Close it when done, for instance with `contextlib.closing`.

    Without `cache`, prepared scenes are not written to the disk cache.
    """
    if sim == "habitat":
        from ovrl.sim.habitat.backend import HabitatBackend

        return HabitatBackend(device=device, up=up)
    from ovrl.sim.embedded import EmbeddedBackend

    return EmbeddedBackend(device=device, up=up, cache=cache)
