"""Walking somewhere in long straight runs, away from walls, with Habitat's 30-degree turns.

Shapes: C cells, H headings (the present one, then each further turn to the left).
"""

import math
from collections.abc import Collection

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ovrl.sim.backend import STEP_METRES, TURN_DEGREES

from .floor import Columns, Floor, cell_at

HEADINGS = round(360 / TURN_DEGREES)
TURN = math.radians(TURN_DEGREES)
COMFORT = 0.4
"""Metres of clearance beyond which walls do not matter."""
WALL_TOLL, EDGE_TOLL = 4.0, 15.0
LOOK_AHEAD_STEPS = 4
STRAIGHT_BONUS = 0.15
"""Metres forgiven for each metre of a straight run."""
TURNS_H = np.minimum(np.arange(HEADINGS), HEADINGS - np.arange(HEADINGS))
TURN_COSTS_H = np.where(TURNS_H > 0, 0.13 + 0.01 * TURNS_H, 0.0)
"""In metres. Mostly for the first turn, or a walker would sooner go the wrong way than turn round."""


class Steering:
    def __init__(self, floor: Floor) -> None:
        self._columns = floor.columns
        self.clearance_C = floor.pathfinder.clearance(floor.points_C3, COMFORT).astype(np.float64)
        self._tolls_C = 1 + WALL_TOLL * (1 - self.clearance_C / COMFORT) ** 2 + EDGE_TOLL * (self.clearance_C < 0.01)
        self._costs = floor.links.copy()
        sources = np.repeat(np.arange(len(self._tolls_C)), np.diff(self._costs.indptr))
        self._costs.data *= (self._tolls_C[sources] + self._tolls_C[self._costs.indices]) / 2

    def field(self, cells: ArrayLike) -> NDArray[np.float32]:
        """[C] the cost of the best way to any of these cells."""
        return sparse.csgraph.dijkstra(self._costs, indices=cells, min_only=True).astype(np.float32)

    def best_heading(
        self, field_C: NDArray[np.float32], position_3: NDArray[np.float32], yaw: float, barred: Collection[int]
    ) -> tuple[int | None, int]:
        """The number of left turns to make before stepping (None if there is no way), and the steps free ahead."""
        costs_H, free_steps = _heading_costs(self._columns, self._tolls_C, field_C, position_3, yaw)
        costs_H += TURN_COSTS_H
        for heading in barred:
            costs_H[heading] = np.inf
        best = int(costs_H.argmin())
        return best if costs_H[best] < np.inf else None, free_steps


@numba.njit(cache=True)
def _heading_costs(
    columns: Columns,
    tolls_C: NDArray[np.float64],
    field_C: NDArray[np.float32],
    position_3: NDArray[np.float32],
    yaw: float,
) -> tuple[NDArray[np.float64], int]:
    """For each heading, the cost of its best straight run plus the field where that ends."""
    costs_H, free_steps, stride = np.empty(HEADINGS), 0, STEP_METRES / 2
    for heading in range(HEADINGS):
        dx, dz = -math.sin(yaw + heading * TURN) * stride, -math.cos(yaw + heading * TURN) * stride
        paid, height, costs_H[heading] = 0.0, position_3[1], np.inf
        for strides in range(1, 2 * LOOK_AHEAD_STEPS + 1):
            cell = cell_at(columns, position_3[0] + strides * dx, height, position_3[2] + strides * dz)
            if cell < 0:
                break
            paid, height = paid + (tolls_C[cell] - STRAIGHT_BONUS) * stride, columns.heights_C[cell]
            if strides % 2 == 0:
                costs_H[heading] = min(costs_H[heading], paid + field_C[cell])
                free_steps += heading == 0
    return costs_H, free_steps
