"""ImageNav and ObjectNav over many environments at once, on any back end.

Each environment is a slot. Methods take the slots that they concern, so that finished ones can idle.
Shapes: E environments, N chosen slots, S pixels.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh.goals import PreparedGoals
from ovrl.navmesh.slots import NavMeshSlots
from ovrl.sim.backend import Action, Backend, Camera, GoalSet, Pathfinder
from ovrl.sim.embedded import EmbeddedBackend
from ovrl.sim.motion import move
from ovrl.tasks.definitions import ANGLE_SUCCESS_RADIANS, Task
from ovrl.tasks.episodes import Episode
from ovrl.tasks.sensors import Floats, gps_and_compass, square_views, wrap_angle

Slots = NDArray[np.intp]

REMEASURE_METRES = 1e-4


@dataclass(frozen=True)
class Trial:
    """An episode, placed in its scene and ready to play."""

    episode: Episode
    scene: Path
    pathfinder: Pathfinder
    goals: GoalSet
    start_distance: float
    goal_yaw: float


class UnreachableGoal(OvrlError):
    pass


class Navigation:
    def __init__(self, task: Task, backend: Backend, size: int) -> None:
        self.task, self.backend = task, backend
        self.slots: Slots = np.arange(size)
        self.trials: dict[int, Trial] = {}
        self.positions, self.starts, self.goal_positions = np.zeros((3, size, 3), np.float32)
        self.yaws, self.pitches, self.start_yaws, self.goal_yaws = np.zeros((4, size))
        self.distances, self.start_distances, self.path_lengths = np.zeros((3, size))
        self.steps, self.collisions = np.zeros((2, size), np.int64)
        self.stopped, self.collided = np.zeros((2, size), bool)
        self._view_points: dict[tuple[Path, bytes], GoalSet] = {}
        self._scenes = NavMeshSlots(size) if isinstance(backend, EmbeddedBackend) else _PathfinderSlots(self.trials)

    def prepare(self, episode: Episode, scene: Path, goal_yaw: float | None = None) -> Trial:
        """`goal_yaw` replaces the episode's own heading for the goal image, as training does."""
        pathfinder = self.backend.pathfinder(scene, self.task.body)
        key = scene, episode.goals.tobytes()
        goals = self._view_points.get(key) or pathfinder.goal_set(episode.goals)
        if episode.category is not None:  # a scene's episodes share their view points
            self._view_points[key] = goals
        distance = float(goals.distance(np.reshape(episode.start_position, (1, 3)))[0])
        if not np.isfinite(distance):
            raise UnreachableGoal(
                f"episode {episode.id} in {scene}: no path leads from its start to its goal; "
                "check that the episodes were made for this version of the scene."
            )
        return Trial(episode, scene, pathfinder, goals, distance, episode.goal_yaw if goal_yaw is None else goal_yaw)

    def begin(self, slot: int, trial: Trial) -> None:
        self.trials[slot] = trial
        if isinstance(self._scenes, NavMeshSlots):
            self._scenes.place(slot, cast(PreparedGoals, trial.goals))
        self.positions[slot] = self.starts[slot] = trial.episode.start_position
        self.yaws[slot] = self.start_yaws[slot] = trial.episode.start_yaw
        self.goal_positions[slot], self.goal_yaws[slot] = trial.episode.goals[0], trial.goal_yaw
        self.distances[slot] = self.start_distances[slot] = trial.start_distance
        self.pitches[slot] = self.path_lengths[slot] = self.steps[slot] = self.collisions[slot] = 0
        self.stopped[slot] = self.collided[slot] = False

    def step(self, slots: Slots, actions_N: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Act in each slot. Returns which of them have ended."""
        before_N3 = self.positions[slots]
        pose, body = (before_N3, self.yaws[slots], self.pitches[slots]), self.task.body
        moved = move(_Chosen(self._scenes, slots), *pose, actions_N, body.sliding, body.sticky_walls)
        self.positions[slots], self.yaws[slots], self.pitches[slots], self.collided[slots] = moved

        walked_N = np.linalg.norm(moved.positions - before_N3, axis=1)
        far_N = walked_N > REMEASURE_METRES
        distances = self._scenes.distance(slots[far_N], moved.positions[far_N])
        found = distances < np.inf  # the path search has limits; a failure must not poison rewards and means
        self.distances[slots[far_N][found]] = distances[found]
        self.path_lengths[slots] += walked_N
        self.collisions[slots] += moved.collided
        self.steps[slots] += 1
        self.stopped[slots] = actions_N == Action.STOP
        return self.stopped[slots] | (self.steps[slots] >= self.task.max_steps)

    def scenes(self, slots: Slots) -> list[Path]:
        return [self.trials[slot].scene for slot in slots.tolist()]

    def views(self, slots: Slots, camera: Camera, size: int) -> torch.Tensor:
        """uint8 [N, S, S, 3]"""
        pose = self.task.eyes(self.positions[slots]), self.yaws[slots], self.pitches[slots]
        return square_views(self.backend, self.scenes(slots), *pose, camera, size)

    def goal_views(self, slots: Slots, camera: Camera, size: int) -> torch.Tensor:
        """uint8 [N, S, S, 3]: what the agent's own camera sees, level, at the goal."""
        pose = self.task.eyes(self.goal_positions[slots]), self.goal_yaws[slots], None
        return square_views(self.backend, self.scenes(slots), *pose, camera, size)

    def poses(self, slots: Slots) -> Floats:
        """[N, 3]: GPS and compass."""
        return gps_and_compass(self.positions[slots], self.yaws[slots], self.starts[slots], self.start_yaws[slots])

    def angles_to_goal(self, slots: Slots) -> Floats:
        """Radians between each heading and its goal image's."""
        return np.abs(wrap_angle(self.yaws[slots] - self.goal_yaws[slots]))

    def measures(self, slots: Slots) -> dict[str, NDArray[Any]]:
        """Habitat's measures, each [N]."""
        distances_N, shortest_N = self.distances[slots], np.maximum(self.start_distances[slots], 1e-9)
        success_N = self.stopped[slots] & (distances_N < self.task.success_distance)
        efficiency_N = shortest_N / np.maximum(shortest_N, self.path_lengths[slots])
        measures = {
            "success": success_N,
            "spl": success_N * efficiency_N,
            "soft_spl": np.maximum(0, 1 - distances_N / shortest_N) * efficiency_N,
            "distance_to_goal": distances_N,
            "collisions": self.collisions[slots],
            "steps": self.steps[slots],
        }
        if self.task.name == "imagenav":
            measures["angle_success"] = success_N & (self.angles_to_goal(slots) < ANGLE_SUCCESS_RADIANS)
        else:
            measures["distance_to_success"] = np.maximum(distances_N - self.task.success_distance, 0)
            measures["believed_success"] = self.stopped[slots]
        return measures


class _PathfinderSlots:
    """What `NavMeshSlots` does in one call, through any back end's pathfinders."""

    def __init__(self, trials: dict[int, Trial]) -> None:
        self._trials = trials

    def step(self, slots: Slots, origins_N3: Floats, targets_N3: Floats, sliding: bool) -> NDArray[np.float32]:
        ends_N3, rows_of = np.empty_like(origins_N3, np.float32), defaultdict(list)
        for row, slot in enumerate(slots.tolist()):
            rows_of[self._trials[slot].pathfinder].append(row)
        for pathfinder, rows in rows_of.items():
            ends_N3[rows] = pathfinder.step(origins_N3[rows], targets_N3[rows], sliding)
        return ends_N3

    def distance(self, slots: Slots, starts_N3: Floats) -> NDArray[np.float32]:
        pairs = zip(slots.tolist(), starts_N3[:, None], strict=True)
        return np.array([self._trials[slot].goals.distance(start_13)[0] for slot, start_13 in pairs], np.float32)


class _Chosen(NamedTuple):
    """The ground under some slots."""

    scenes: NavMeshSlots | _PathfinderSlots
    slots: Slots

    def step(self, origins_N3: Floats, targets_N3: Floats, sliding: bool) -> NDArray[np.float32]:
        return self.scenes.step(self.slots, origins_N3, targets_N3, sliding)
