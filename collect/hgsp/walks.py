"""Trajectories by the paper's rule, and by easier ones where a scene is too small for it.

Shapes: G goals, K path corners.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import IMAGENAV_BODY, Pathfinder
from ovrl.sim.oracle import Walk, plan

GOAL_RADIUS = 0.25
GOALS_PER_START = 100
MAX_STEPS = 500
TRIES_PER_RULE = 20
"""Failures in a row that end a rule. One is common: the start may lie on a table."""


class Rule(NamedTuple):
    distances: tuple[float, ...]
    """The least geodesic distance to the goal. Each is tried in turn, from a new start."""
    min_steps: int
    past_a_corner: bool = False
    """The goal must be within `GOAL_RADIUS` of the path's last corner."""


PAPER_RULE = Rule((6.0, 4.0), min_steps=16, past_a_corner=True)
RULES = (PAPER_RULE, Rule((3.0,), min_steps=12), Rule((2.0,), min_steps=8), Rule((1.0,), min_steps=4))


def walks(pathfinder: Pathfinder, rng: np.random.Generator) -> Iterator[tuple[Walk, Rule]]:
    """Walks, each with the rule that gave it. They end only when even the easiest rule finds none."""
    for rule in RULES:
        failures = 0
        while failures < TRIES_PER_RULE:
            walk = _try_walk(pathfinder, rule, rng)
            if walk is None or len(walk.actions) < rule.min_steps:
                failures += 1
            else:
                failures = 0
                yield walk, rule


def _try_walk(pathfinder: Pathfinder, rule: Rule, rng: np.random.Generator) -> Walk | None:
    for distance in rule.distances:
        points_G3 = pathfinder.random_points(1 + GOALS_PER_START, rng)
        start, goals_G3 = points_G3[0], points_G3[1:]
        metres_G = pathfinder.distance(np.tile(start, (GOALS_PER_START, 1)), goals_G3)
        for goal in goals_G3[np.isfinite(metres_G) & (metres_G >= distance)]:
            if not rule.past_a_corner or _ends_past_a_corner(pathfinder.path(start, goal)):
                yaw = rng.uniform(-np.pi, np.pi)
                return plan(
                    pathfinder, pathfinder.goal_set(goal[None]), start, yaw,
                    radius=GOAL_RADIUS, sliding=IMAGENAV_BODY.sliding, max_steps=MAX_STEPS,
                )  # fmt: skip
    return None


def _ends_past_a_corner(corners_K3: NDArray[np.float32] | None) -> bool:
    return corners_K3 is not None and math.dist(*corners_K3[-2:].tolist()) < GOAL_RADIUS
