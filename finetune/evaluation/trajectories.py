"""Scored episodes played again from their actions.

Shapes: N episodes, T poses of one, the start included.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import Backend, Frames
from ovrl.tasks.definitions import Task
from ovrl.tasks.episodes import Episode
from ovrl.tasks.navigation import Navigation, Trial


@dataclass(frozen=True)
class Trajectory:
    task: Task
    backend: Backend
    trial: Trial
    actions: NDArray[np.intp]
    """[T - 1]"""
    positions_T3: NDArray[np.floating]
    yaws_T: NDArray[np.floating]
    pitches_T: NDArray[np.floating]
    distances_T: NDArray[np.floating]
    angles_T: NDArray[np.floating]
    """To the goal image's heading."""
    collided_T: NDArray[np.bool_]

    def views(self, steps: Sequence[int], height: int, depth: bool = False) -> Frames:
        pose = self.task.eyes(self.positions_T3[steps]), self.yaws_T[steps], self.pitches_T[steps]
        return self.backend.render(
            [self.trial.scene] * len(steps), *pose, self.task.camera.at_height(height), depth=depth
        )

    def goal_view(self, height: int) -> NDArray[np.uint8]:
        pose = self.task.eyes(self.trial.episode.goals[:1]), [self.trial.goal_yaw], None
        return self.backend.render([self.trial.scene], *pose, self.task.camera.at_height(height)).rgb[0].cpu().numpy()

    def shortest_path(self, step: int) -> NDArray[np.float32] | None:
        """Corners from the pose at `step` to its nearest goal."""
        start_3, goals_G3, pathfinder = self.positions_T3[step], self.trial.episode.goals, self.trial.pathfinder
        nearest = pathfinder.distance(np.tile(start_3, (len(goals_G3), 1)), goals_G3).argmin()
        return pathfinder.path(start_3, goals_G3[nearest])


def retrace(task: Task, backend: Backend, played: Sequence[tuple[Path, Episode, str]]) -> list[Trajectory]:
    """`played` holds each episode with its scene and its actions, one digit each."""
    navigation = Navigation(task, backend, len(played))
    scripts = [np.array(list(actions), np.intp) for _, _, actions in played]
    lengths_N = np.array([len(script) for script in scripts], np.intp)
    for slot, (scene, episode, _) in enumerate(played):
        navigation.begin(slot, navigation.prepare(episode, scene))

    def snapshot() -> list[NDArray]:
        state: list[NDArray] = [navigation.positions, navigation.yaws, navigation.pitches, navigation.distances]
        return [*map(np.copy, state), navigation.angles_to_goal(navigation.slots), navigation.collided.copy()]

    history = [snapshot()]
    for step in range(lengths_N.max(initial=0)):
        slots = np.flatnonzero(lengths_N > step)
        navigation.step(slots, np.array([scripts[slot][step] for slot in slots]))
        history.append(snapshot())
    columns = list(map(np.stack, zip(*history, strict=True)))
    return [
        Trajectory(task, backend, navigation.trials[slot], script, *(each[: len(script) + 1, slot] for each in columns))
        for slot, script in enumerate(scripts)
    ]
