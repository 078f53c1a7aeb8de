"""Environments with no goal: agents start anywhere, walk for a fixed time, and are judged by the floor they cover.

Shapes: E environments, K points of a floor, H x W pixels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ovrl.mapping.lifting import FURTHEST_METRES, Viewpoints, focal_length
from ovrl.sim.backend import OBJECTNAV_CAMERA, Action, Backend, Camera, Frames, Pathfinder
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.episodes import Episode
from ovrl.tasks.navigation import Navigation

MOVES = np.array([Action.MOVE_FORWARD, Action.TURN_LEFT, Action.TURN_RIGHT])
LEAST_ISLAND_SHARE = 0.1
SAME_FLOOR_METRES = VISIT_METRES = 0.5


def camera_of(height: int) -> Camera:
    return OBJECTNAV_CAMERA.at_height(height)


@dataclass(frozen=True)
class Floor:
    """Points spread evenly over a scene's navmesh, without its small islands, such as the tops of beds."""

    points_K3: NDArray[np.float32]
    area: float

    @classmethod
    def of(cls, pathfinder: Pathfinder, count: int) -> "Floor":
        points_K3 = pathfinder.random_points(2 * count, np.random.default_rng(0))
        sizes_K = np.zeros(len(points_K3))
        while (unknown := np.flatnonzero(sizes_K == 0)).size > sizes_K.max() * LEAST_ISLAND_SHARE:
            island = unknown[np.isfinite(pathfinder.goal_set(points_K3[unknown[:1]]).distance(points_K3[unknown]))]
            sizes_K[[unknown[0], *island]] = max(len(island), 1)
        is_kept_K = sizes_K > sizes_K.max() * LEAST_ISLAND_SHARE
        return cls(np.resize(points_K3[is_kept_K], (count, 3)), pathfinder.area * float(is_kept_K.mean()))


class Walkers:
    """`next_scene(slot)` places each episode. A point of the floor is seen once a ray at eye level passes over it."""

    def __init__(
        self,
        backend: Backend,
        size: int,
        episode_steps: int,
        next_scene: Callable[[int], Path],
        rng: np.random.Generator,
        device: torch.device,
        floor_points: int = 256,
    ) -> None:
        self.navigation = Navigation(replace(OBJECTNAV, max_steps=episode_steps), backend, size)
        self.slots, self.floors = self.navigation.slots, dict[Path, Floor]()
        self._next_scene, self._rng, self._device = next_scene, rng, device
        self._points_EK3 = torch.zeros(size, floor_points, 3, device=device)
        self.seen_EK, self._visited_EK = torch.zeros(2, size, floor_points, dtype=torch.bool, device=device)
        self.begin(self.slots)

    def begin(self, slots: NDArray[np.intp]) -> None:
        navigation = self.navigation
        for slot in slots.tolist():
            if (scene := self._next_scene(slot)) not in self.floors:
                pathfinder = navigation.backend.pathfinder(scene, navigation.task.body)
                self.floors[scene] = Floor.of(pathfinder, self._points_EK3.shape[1])
            points_K3 = self.floors[scene].points_K3
            start_3, yaw = self._rng.choice(points_K3), self._rng.uniform(-math.pi, math.pi)
            navigation.begin(slot, navigation.prepare(Episode(0, "", start_3, yaw, goals=start_3[None]), scene))
            self._points_EK3[slot] = torch.from_numpy(points_K3)
            self.seen_EK[slot] = self._visited_EK[slot] = False

    def look(self, camera: Camera, semantic: bool) -> tuple[Frames, Viewpoints]:
        navigation = self.navigation
        pose = navigation.task.eyes(navigation.positions), navigation.yaws
        scenes = navigation.scenes(self.slots)
        frames = navigation.backend.render(scenes, *pose, None, camera, depth=True, semantic=semantic)
        viewpoints = Viewpoints.of(*pose, self._device)
        assert frames.depth is not None
        self._cover(frames.depth[:, camera.height // 2], viewpoints, camera)
        return frames, viewpoints

    def coverage(self, slots: NDArray[np.intp]) -> dict[str, NDArray[np.floating]]:
        """Square metres of floor so far in each episode: seen, and within half a metre of the path."""
        areas_N = np.array([self.floors[scene].area for scene in self.navigation.scenes(slots)])
        shares = {"seen": self.seen_EK, "visited": self._visited_EK}
        return {name: each[slots].float().mean(1).cpu().numpy() * areas_N for name, each in shares.items()}

    def _cover(self, horizon_EW: Tensor, viewpoints: Viewpoints, camera: Camera) -> None:
        right_EK, up_EK, back_EK = viewpoints.to_camera(self._points_EK3).unbind(2)
        is_level_EK = (up_EK + self.navigation.task.body.eye_height).abs() < SAME_FLOOR_METRES
        columns_EK = right_EK * focal_length(camera.width, camera.hfov) / (-back_EK).clamp_min(1e-3) + camera.width / 2
        reach_EK = horizon_EW.gather(1, columns_EK.clamp(0, camera.width - 1).long()).clamp_max(FURTHEST_METRES)
        is_in_view_EK = (columns_EK >= 0) & (columns_EK < camera.width) & (back_EK < 0) & (-back_EK < reach_EK)
        self.seen_EK |= is_level_EK & is_in_view_EK
        self._visited_EK |= is_level_EK & (right_EK.hypot(back_EK) < VISIT_METRES)
