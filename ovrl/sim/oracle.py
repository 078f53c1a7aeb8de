"""The shortest-path oracle: a best-first search over the poses that the agent's own actions reach.

In the open it is greedy, as habitat-sim's follower is. Where that one gives up (at a corner with sliding off, or
circling a goal smaller than a step) this one backs up and tries the next best move.
Shapes: T actions, H headings.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.navmesh.geometry import as_points
from ovrl.sim.backend import STEP_METRES, TURN_DEGREES, GoalSet, Pathfinder
from ovrl.sim.motion import FORWARD, LEFT, RIGHT, Moved, move

HALF_CIRCLE = round(180 / TURN_DEGREES)
TURNS_H = np.array(sorted(range(1 - HALF_CIRCLE, HALF_CIRCLE + 1), key=lambda turns: (abs(turns), -turns)))
"""Left turns before a step forward; negative for right turns."""
LEVEL_H, FORWARD_H = np.zeros(len(TURNS_H)), np.full(len(TURNS_H), FORWARD)
EACH_WAY = np.array([LEFT, RIGHT])
ACTION_COST = 0.05 * STEP_METRES
COLLISION_COST = 0.25 * STEP_METRES
CELL_METRES = np.array([0.04, 0.5, 0.04], np.float32)
"""Poses in one cell count as the same, which keeps the search finite."""
MAX_DETOURS = 10_000
"""Poses tried beyond those of a direct walk, before giving up."""


class Walk(NamedTuple):
    actions: NDArray[np.uint8]
    """[T], without STOP."""
    positions: NDArray[np.float32]
    """[T, 3] after each action."""
    yaws: NDArray[np.float64]
    """[T] after each action."""
    arrived: bool


class _Pose(NamedTuple):
    """Where some turns and one step forward lead."""

    position: NDArray[np.float32]
    yaw: float
    distance: float
    cost: float
    steps: int
    turns: int
    parent: _Pose | None


def plan(
    pathfinder: Pathfinder,
    goals: GoalSet,
    position: ArrayLike,
    yaw: float,
    *,
    radius: float,
    sliding: bool,
    max_steps: int = 500,
    sticky_walls: bool = False,
) -> Walk:
    """Actions that end less than `radius` from a goal, and the poses that `move` gives for them.

    If `max_steps` are too few, the walk is the start of the way. If no goal can be reached, it is empty.
    """
    act = partial(move, pathfinder, sliding=sliding, sticky_walls=sticky_walls)
    start_13 = as_points(position)
    start = _Pose(start_13[0], float(yaw), float(goals.distance(start_13)[0]), 0.0, 0, 0, None)
    last = _search(act, goals, start, radius, max_steps) if start.distance < np.inf else start
    actions: list[int] = []
    while last.parent is not None:
        actions += [FORWARD] + [LEFT if last.turns > 0 else RIGHT] * abs(last.turns)
        last = last.parent
    actions_T = np.array(actions[::-1][:max_steps], np.uint8)

    positions_T3, yaws_T = np.empty((len(actions_T), 3), np.float32), np.empty(len(actions_T))
    here_13, yaws_1 = start_13, np.array([start.yaw])
    for step, action in enumerate(actions_T):
        here_13, yaws_1, _, _ = act(here_13, yaws_1, 0.0, action)
        positions_T3[step], yaws_T[step] = here_13[0], yaws_1[0]
    return Walk(actions_T, positions_T3, yaws_T, float(goals.distance(here_13)[0]) < radius)


def _search(act: Callable[..., Moved], goals: GoalSet, start: _Pose, radius: float, max_steps: int) -> _Pose:
    """The first pose that arrives or runs out of steps; failing that, the closest."""
    frontier, pushed, closest = [(0.0, 0, start)], 1, start
    visited: set[bytes] = set()
    while frontier and len(visited) < max_steps + MAX_DETOURS:
        pose = heapq.heappop(frontier)[2]
        if pose.distance < radius or pose.steps >= max_steps:
            return pose
        cell = np.floor(pose.position / CELL_METRES).tobytes()
        if cell in visited:
            continue
        visited.add(cell)
        if pose.distance < closest.distance:
            closest = pose
        for child in _moves_from(act, goals, pose):
            remaining = 0.0 if child.distance < radius else child.distance
            heapq.heappush(frontier, (child.cost + remaining, pushed, child))
            pushed += 1
    return closest


def _moves_from(act: Callable[..., Moved], goals: GoalSet, pose: _Pose) -> list[_Pose]:
    positions, yaws = [pose.position[None].repeat(2, 0)], [np.full(2, pose.yaw)]
    for _ in range(HALF_CIRCLE):  # really turn, each way: at a wall, a turn can settle the agent
        turned = act(positions[-1], yaws[-1], LEVEL_H[:2], EACH_WAY)
        positions.append(turned.positions)
        yaws.append(turned.yaws)
    yaws_H = np.concatenate(yaws)[1:-1]  # straight on and straight back are there twice
    moved = act(np.concatenate(positions)[1:-1], yaws_H, LEVEL_H, FORWARD_H)
    outcomes = zip(
        moved.positions, yaws_H.tolist(), goals.distance(moved.positions).tolist(), moved.collided.tolist(),
        TURNS_H.tolist(), strict=True,
    )  # fmt: skip
    return [
        _Pose(
            position, yaw, distance, pose.cost + ACTION_COST * (abs(turns) + 1) + COLLISION_COST * collided,
            pose.steps + abs(turns) + 1, turns, pose,
        )
        for position, yaw, distance, collided, turns in outcomes
        if distance < np.inf
    ]  # fmt: skip
