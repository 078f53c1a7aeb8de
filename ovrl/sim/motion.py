"""Habitat's discrete actions, applied to many agents in one scene.

Shapes: N agents. Positions are float32, as in habitat-sim; angles are float64 radians, so that turns do not drift.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh.geometry import Array, as_points, kernel, put, row, squared_gap
from ovrl.sim.backend import STEP_METRES, TURN_DEGREES, Action, Pathfinder

TURN_RADIANS = math.radians(TURN_DEGREES)
COLLISION_SLACK = 1e-5
STOP, FORWARD, LEFT, RIGHT, UP, DOWN = (int(action) for action in Action)


class Moved(NamedTuple):
    positions: NDArray[np.float32]
    yaws: NDArray[np.float64]
    """A turn wraps them to [-pi, pi)."""
    pitches: NDArray[np.float64]
    collided: NDArray[np.bool_]
    """True where the agent moved less far than it meant to."""


def move(
    pathfinder: Pathfinder,
    positions_N3: ArrayLike,
    yaws_N: ArrayLike,
    pitches_N: ArrayLike,
    actions_N: ArrayLike,
    sliding: bool,
) -> Moved:
    """The poses after one action each. As in habitat-sim, a turn is a step of no length, which may settle the agent."""
    origins_N3, actions = as_points(positions_N3), np.array(actions_N, np.int64, ndmin=1)
    yaws, pitches = np.array(yaws_N, np.float64, ndmin=1), np.array(pitches_N, np.float64, ndmin=1)
    if not yaws.shape == pitches.shape == actions.shape == origins_N3.shape[:1]:
        raise OvrlError(
            f"{len(origins_N3)} positions need as many yaws, pitches and actions; give one of each per agent."
        )
    targets_N3, known = _aim(origins_N3, yaws, pitches, actions)
    if not known:
        raise OvrlError(f"Actions {sorted(set(actions.tolist()))} include an unknown one; use {STOP} to {DOWN}.")
    ends_N3 = pathfinder.step(origins_N3, targets_N3, sliding)
    return Moved(ends_N3, yaws, pitches, _settle(origins_N3, targets_N3, ends_N3, actions))


@kernel
def _aim(origins_N3: Array, yaws_N: Array, pitches_N: Array, actions_N: Array) -> tuple[Array, bool]:
    """Turn and tilt in place. Gives where each agent means to go, and whether all actions were known."""
    targets_N3, known = origins_N3.copy(), True
    for agent, action in enumerate(actions_N):
        yaw = yaws_N[agent]
        if action == FORWARD:
            targets_N3[agent, 0] -= np.float32(STEP_METRES * math.sin(yaw))
            targets_N3[agent, 2] -= np.float32(STEP_METRES * math.cos(yaw))
        elif action in (LEFT, RIGHT):
            yaws_N[agent] = (yaw + (TURN_RADIANS if action == LEFT else -TURN_RADIANS) + math.pi) % math.tau - math.pi
        elif action in (UP, DOWN):
            pitches_N[agent] += TURN_RADIANS if action == UP else -TURN_RADIANS
        elif action != STOP:
            known = False
    return targets_N3, known


@kernel
def _settle(origins_N3: Array, targets_N3: Array, ends_N3: Array, actions_N: Array) -> Array:
    """Put back the agents whose bodies did not act. Gives who collided."""
    collided_N = np.empty(len(actions_N), np.bool_)
    for agent, action in enumerate(actions_N):
        origin = row(origins_N3, agent)
        if not FORWARD <= action <= RIGHT:
            put(ends_N3, agent, origin)
        moved, meant = squared_gap(origin, row(ends_N3, agent)), squared_gap(origin, row(targets_N3, agent))
        collided_N[agent] = moved + COLLISION_SLACK < meant
    return collided_N
