"""Why an episode failed, by rule. The kinds are those that the paper sorted by eye; the first that fits is given."""

import math
from collections.abc import Callable

import numpy as np

from ovrl.sim.backend import Action

from .trajectories import Trajectory

VIEW_ROWS = 32
NEARLY_METRES, SLIGHTLY_METRES = 0.5, 2.0
"""Beyond the success distance."""
FACING_RADIANS = math.radians(45)
STUCK_TRIES, STUCK_METRES = 10, 0.5
NARROW_METRES, PASSAGE_REACH_METRES = 0.3, 1.0
BLANK_CONTRAST = 2.0
HOLE_SHARE = 0.3
SIMILAR_CORRELATION = 0.8
HACKING_LOOPS = 3


def _stopped_within(walk: Trajectory, metres: float) -> bool:
    is_facing = walk.task.name != "imagenav" or walk.angles_T[-1] < FACING_RADIANS
    return walk.actions[-1] == Action.STOP and is_facing and walk.distances_T[-1] < walk.task.success_distance + metres


def _blank_goal(walk: Trajectory) -> bool:
    """Neighbouring pixels of the goal image hardly differ."""
    if walk.task.name != "imagenav":
        return False
    grey_HW = walk.goal_view(VIEW_ROWS).mean(2)
    return max(np.abs(np.diff(grey_HW, axis=axis)).mean() for axis in (0, 1)) < BLANK_CONTRAST


def _did_not_stop(walk: Trajectory) -> bool:
    return walk.distances_T.min() < walk.task.success_distance


def _stuck_at_narrow_passage(walk: Trajectory) -> bool:
    """Its last tries to go forward mostly collided and led nowhere, and the way on is tight."""
    tries = np.flatnonzero(walk.actions == Action.MOVE_FORWARD)[-STUCK_TRIES:] + 1
    if len(tries) < STUCK_TRIES or walk.collided_T[tries].mean() < 0.5:
        return False
    corners_K3 = walk.shortest_path(-1)
    if corners_K3 is None or np.ptp(walk.positions_T3[tries], axis=0).max() > STUCK_METRES:
        return False
    along_K = np.cumsum(np.linalg.norm(np.diff(corners_K3, axis=0, prepend=corners_K3[:1]), axis=1))
    marks_N = np.linspace(0, min(PASSAGE_REACH_METRES, along_K[-1]), 21)
    points_N3 = np.stack([np.interp(marks_N, along_K, axis_K) for axis_K in corners_K3.T], 1)
    ahead_N3 = np.gradient(points_N3, axis=0)
    across_N3 = np.cross(ahead_N3, [0, 1, 0])
    across_N3 *= NARROW_METRES / np.maximum(np.linalg.norm(across_N3, axis=1, keepdims=True), 1e-9)
    left_N3, right_N3 = (walk.trial.pathfinder.step(points_N3, points_N3 + side * across_N3) for side in (1, -1))
    return np.linalg.norm(left_N3 - right_N3, axis=1).min() < NARROW_METRES - 1e-3


def _hole_in_scene(walk: Trajectory) -> bool:
    depth = walk.views([-1], VIEW_ROWS, depth=True).depth
    return depth is not None and (depth == 0).float().mean().item() > HOLE_SHARE


def _looked_similar(walk: Trajectory) -> bool:
    if walk.task.name != "imagenav" or walk.actions[-1] != Action.STOP:
        return False
    pictures = walk.views([-1], VIEW_ROWS // 2).rgb[0].cpu().numpy(), walk.goal_view(VIEW_ROWS // 2)
    seen, goal = ((picture - picture.mean((0, 1))).ravel() for picture in pictures)
    return seen @ goal > SIMILAR_CORRELATION * np.linalg.norm(seen) * np.linalg.norm(goal)


RULES: dict[str, Callable[[Trajectory], bool]] = {
    "blank goal": _blank_goal,
    "nearly reached": lambda walk: _stopped_within(walk, NEARLY_METRES),
    "did not stop": _did_not_stop,
    "stuck at a narrow passage": _stuck_at_narrow_passage,
    "slightly far": lambda walk: _stopped_within(walk, SLIGHTLY_METRES),
    "hole in the scene": _hole_in_scene,
    "looked similar": _looked_similar,
    "exploration failure": lambda walk: walk.distances_T.min() >= walk.task.success_distance + SLIGHTLY_METRES,
    "other": lambda walk: True,
}


def failure_kind(walk: Trajectory) -> str:
    return next(kind for kind, fits in RULES.items() if fits(walk))


def hacks_reward(walk: Trajectory) -> bool:
    """Whether it kept entering ImageNav's goal radius, turning towards the goal's heading, and leaving again."""
    if walk.task.name != "imagenav":
        return False
    inside_T = walk.distances_T < walk.task.success_distance
    edges = np.flatnonzero(np.diff(inside_T, prepend=False))
    gains = [
        walk.angles_T[entry] - walk.angles_T[leave - 1] for entry, leave in zip(edges[::2], edges[1::2], strict=False)
    ]
    return sum(bool(gain > 0.1) for gain in gains) >= HACKING_LOOPS
