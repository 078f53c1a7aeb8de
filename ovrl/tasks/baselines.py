"""Agents that need no training: the floor and the ceiling of every score."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import TURN_DEGREES, Action
from ovrl.sim.oracle import plan
from ovrl.tasks.navigation import Navigation, Slots
from ovrl.tasks.sensors import wrap_angle

RANDOM_STOP_CHANCE = 0.01


class BatchAgent(Protocol):
    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int]) -> None:
        """These slots have new episodes. Whatever is random in one must come from its seed."""

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]: ...


class StopAgent:
    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int]) -> None:
        pass

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]:
        return np.full(len(slots), Action.STOP)


class RandomAgent:
    """Goes forward, left or right with equal chances, and stops after 100 steps on average."""

    def __init__(self) -> None:
        self._rngs: dict[int, np.random.Generator] = {}

    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int]) -> None:
        self._rngs.update(zip(slots.tolist(), map(np.random.default_rng, seeds), strict=True))

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]:
        draws_N2 = np.array([self._rngs[slot].random(2) for slot in slots.tolist()])
        moves_N = Action.MOVE_FORWARD + (3 * draws_N2[:, 1]).astype(np.intp)
        return np.where(draws_N2[:, 0] < RANDOM_STOP_CHANCE, Action.STOP, moves_N)


class OracleAgent:
    """Follows the shortest path and, in ImageNav, turns to the goal's heading before it stops.

    Its advice holds whatever the environment actually did last, so it can also label another agent's steps.
    """

    def __init__(self) -> None:
        self._plans: dict[int, deque[tuple[int, NDArray[np.floating], np.floating]]] = {}

    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int] = ()) -> None:
        for slot in slots.tolist():
            self._plans[slot] = deque()

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]:
        return np.array([self._advise(navigation, slot) for slot in slots.tolist()], np.intp)

    def _advise(self, navigation: Navigation, slot: int) -> int:
        task, position_3, yaw = navigation.task, navigation.positions[slot], navigation.yaws[slot]
        # Well inside ImageNav's radius, so that an imitator that stops a step early still succeeds.
        radius = task.success_distance / 2 if task.name == "imagenav" else task.success_distance
        if navigation.distances[slot] >= radius:
            steps = self._plans[slot]
            if not steps or np.abs(steps[0][1] - position_3).max() > 1e-4 or abs(wrap_angle(steps[0][2] - yaw)) > 1e-3:
                trial = navigation.trials[slot]
                walk = plan(
                    trial.pathfinder,
                    trial.goals,
                    position_3,
                    yaw,
                    radius=radius,
                    sliding=task.body.sliding,
                    sticky_walls=task.body.sticky_walls,
                )
                before = [position_3.copy(), *walk.positions], [yaw, *walk.yaws]
                steps = self._plans[slot] = deque(zip(walk.actions, *before, strict=False))
            if steps:
                return steps.popleft()[0]
        turn = wrap_angle(navigation.goal_yaws[slot] - yaw)
        if task.name == "imagenav" and abs(turn) > math.radians(TURN_DEGREES / 2 + 1):
            return Action.TURN_LEFT if turn > 0 else Action.TURN_RIGHT
        return Action.STOP
