"""Habitat's discrete actions, applied to many agents.

With sliding off, the last bit of a position decides whether an agent at a wall stays or slips along it. So the
arithmetic is habitat-sim's own: float32 positions, and a float32 quaternion for the heading. A yaw is that
quaternion's exact angle, from which it is recovered; keep yaws as float64.
Shapes: N agents. Angles are radians.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh.geometry import (
    MILLIMETRE,
    ONE,
    Array,
    as_points,
    between,
    flat_squared_gap,
    inner,
    kernel,
    put,
    row,
    squared_gap,
)
from ovrl.sim.backend import STEP_METRES, TURN_DEGREES, Action

TURN_RADIANS = math.radians(TURN_DEGREES)
STEP = np.float32(STEP_METRES)
HALF_TURN_SINE, HALF_TURN_COSINE = (np.float32(ratio(np.float32(TURN_RADIANS / 2))) for ratio in (math.sin, math.cos))
COLLISION_SLACK = 1e-5
ROUNDING_METRES = 1e-5
STOP, FORWARD, LEFT, RIGHT, UP, DOWN = (int(action) for action in Action)


class Ground(Protocol):
    """What moving needs of a `Pathfinder`. Every call has a row for each agent, in order."""

    def step(self, origins_N3: Array, targets_N3: Array, sliding: bool, /) -> NDArray[np.float32]: ...


class Moved(NamedTuple):
    positions: NDArray[np.float32]
    yaws: NDArray[np.float64]
    """A turn wraps them to [-pi, pi]."""
    pitches: NDArray[np.float64]
    collided: NDArray[np.bool_]
    """True where the agent moved less far than it meant to."""


def move(
    pathfinder: Ground,
    positions_N3: ArrayLike,
    yaws_N: ArrayLike,
    pitches_N: ArrayLike,
    actions_N: ArrayLike,
    sliding: bool,
    sticky_walls: bool = False,
) -> Moved:
    """The poses after one action each. As in habitat-sim, a turn is a step of no length, which may settle the agent.

    With sliding off, habitat-sim v0.3.4 often holds an agent that has hit a wall there for good, whichever way it
    faces. `sticky_walls` keeps that; otherwise the agent can walk away, as it could in the paper's 0.2.x.
    """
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
    if not (sliding or sticky_walls) and (held_N := _held(origins_N3, ends_N3, actions)).any():
        ends_N3 = _leave_walls(pathfinder, origins_N3, targets_N3, ends_N3, held_N)
    return Moved(ends_N3, yaws, pitches, _settle(origins_N3, targets_N3, ends_N3, actions))


def _leave_walls(pathfinder: Ground, origins_N3: Array, targets_N3: Array, ends_N3: Array, held_N: Array) -> Array:
    """Step again from a millimetre ahead, where that is on the navmesh."""
    ahead_N3 = origins_N3 + (targets_N3 - origins_N3) * (MILLIMETRE / STEP)
    reached_N3 = pathfinder.step(origins_N3, ahead_N3, True)
    free_N = held_N & (np.abs(reached_N3 - ahead_N3)[:, ::2].max(1) < ROUNDING_METRES)
    if not free_N.any():
        return ends_N3
    return np.where(free_N[:, None], pathfinder.step(reached_N3, targets_N3, False), ends_N3)


@kernel
def _held(origins_N3: Array, ends_N3: Array, actions_N: Array) -> Array:
    held_N = np.empty(len(actions_N), np.bool_)
    for agent, action in enumerate(actions_N):
        moved = flat_squared_gap(row(origins_N3, agent), row(ends_N3, agent))
        held_N[agent] = action == FORWARD and moved < MILLIMETRE * MILLIMETRE
    return held_N


@inner
def _quaternion(yaw: float) -> tuple[Any, Any]:
    """The (y, w) that has exactly this angle, if one is within rounding of unit length; else the nearest."""
    y, w = math.sin(yaw / 2), math.cos(yaw / 2)
    larger = max(abs(y), abs(w))
    for last_bits in (0, -1, 1, -2, 2, -3, 3):
        scale = np.float32(larger + last_bits * 2.0**-24) / larger
        stored_y, stored_w = np.float32(y * scale), np.float32(w * scale)
        if abs(stored_y * w - stored_w * y) < 1e-15:
            return stored_y, stored_w
    return np.float32(y), np.float32(w)


@inner
def _turned(y: Any, w: Any, sine: Any) -> float:
    y, w = w * sine + HALF_TURN_COSINE * y, w * HALF_TURN_COSINE - y * sine
    length = np.sqrt(y * y + w * w)
    return 2 * math.atan(np.float64(y / length) / np.float64(w / length))


@kernel
def _aim(origins_N3: Array, yaws_N: Array, pitches_N: Array, actions_N: Array) -> tuple[Array, bool]:
    """Turn and tilt in place. Gives where each agent means to go, and whether all actions were known."""
    targets_N3, known = origins_N3.copy(), True
    for agent, action in enumerate(actions_N):
        y, w = _quaternion(yaws_N[agent])
        if action == FORWARD:
            targets_N3[agent, 0] -= (y + y) * w * STEP
            targets_N3[agent, 2] -= (ONE - (y + y) * y) * STEP
        elif action in (LEFT, RIGHT):
            yaws_N[agent] = _turned(y, w, HALF_TURN_SINE if action == LEFT else -HALF_TURN_SINE)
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
        origin, target = row(origins_N3, agent), row(targets_N3, agent)
        end = row(ends_N3, agent) if FORWARD <= action <= RIGHT else origin
        collided_N[agent] = squared_gap(origin, end) + COLLISION_SLACK < squared_gap(origin, target)
        put(ends_N3, agent, between(target, end, ONE))  # habitat-sim goes to the target and back, which rounds
    return collided_N
