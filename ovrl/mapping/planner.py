"""From a goal on the agent's own map to its next action, by fast marching. Unknown cells are taken to be free.

Positions are (row, column) in cells of the whole map. Shapes: H x W known cells, K cells of a path, G goal cells,
D headings.
"""

import math
from collections import Counter

import eikonalfm
import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ovrl.mapping.grid import CELL_METRES
from ovrl.sim.backend import STEP_METRES, TURN_DEGREES, Action

Cells = NDArray[np.floating]

HEADINGS = round(360 / TURN_DEGREES)
_ANGLES_D = np.radians(TURN_DEGREES) * np.arange(HEADINGS)
STEPS_D2 = -STEP_METRES / CELL_METRES * np.column_stack([np.cos(_ANGLES_D), np.sin(_ANGLES_D)])

ARRIVAL_CELLS, LEAST_PROGRESS_CELLS = 5, 4
CLEARANCES, SPEEDS = (0, 1, 3, 4, 7), (1e-3, 0.02, 0.05, 0.5, 1.0)
"""Speed by cells from an obstacle. Tight places are slow rather than shut: mapped walls are a cell too thick."""
WALKED_SPEED, BUMP_SLOWING, BUMP_CELLS = 0.5, 0.1, 2
TOO_LONG = 1 / SPEEDS[0]
"""A route that takes this long crosses an obstacle."""
WATCHED_CELLS, FOLLOWED_CELLS = 50, 12
"""How far along the route a new obstacle forces a new plan, and how far ahead a step may join it."""
BODY_CELLS = 3.8
# What a step costs beyond the route that is left, in cells.
STRAYING_COST, TURN_COST, SQUEEZE_COST, REPEAT_COST, BUMP_COST = 1.5, 0.8, 5.0, 2.0, 1000.0


class Planner:
    """One episode's. It remembers its route and where it has bumped."""

    def __init__(self) -> None:
        self.route_K2: Cells | None = None
        self._goal: object = None
        self._obstacles_at_plan = 0
        self._bumps: list[Cells] = []
        self._costs: Counter[tuple[int, ...]] = Counter()
        self._last_move: tuple[Cells, int] | None = None

    def act(
        self,
        corner_2: NDArray[np.intp],
        obstacles_HW: NDArray[np.bool_],
        walked_HW: NDArray[np.bool_],
        position_2: Cells,
        heading: int,
        goals_G2: Cells,
        is_direction: bool = False,
    ) -> Action | None:
        """STOP within 25 cm of a goal, and None if the map shows no way to one.

        With `is_direction` the one goal lies far off, and the agent gets as near as it can.
        """
        bumped = self._feel(position_2)
        if not is_direction and _gaps(goals_G2, position_2).min() <= ARRIVAL_CELLS:
            return Action.STOP
        goal = goals_G2.tobytes() if is_direction else len(goals_G2).bit_length()  # more of one object is no news
        if self.route_K2 is not None:
            self.route_K2 = self.route_K2[_gaps(self.route_K2[:WATCHED_CELLS], position_2).argmin() :]
        if bumped or goal != self._goal or self._is_stale(corner_2, obstacles_HW, position_2):
            speeds_HW = self._speeds(corner_2, obstacles_HW, walked_HW)
            route_K2 = find_route(speeds_HW, position_2 - corner_2, goals_G2 - corner_2, is_direction)
            self._goal, self.route_K2 = goal, None if route_K2 is None else route_K2 + corner_2
            self._obstacles_at_plan = self._obstacles_on_route(corner_2, obstacles_HW)
        if self.route_K2 is None:
            return None
        if is_direction and len(self.route_K2) <= ARRIVAL_CELLS:
            return Action.TURN_LEFT

        turns = (self._best_heading(corner_2, obstacles_HW, position_2, heading) - heading) % HEADINGS
        if turns:
            return Action.TURN_LEFT if turns <= HEADINGS // 2 else Action.TURN_RIGHT
        self._last_move = position_2, heading
        return Action.MOVE_FORWARD

    def _feel(self, position_2: Cells) -> bool:
        """Whether the last step forward was cut short."""
        if self._last_move is None:
            return False
        (origin_2, heading), self._last_move = self._last_move, None
        self._costs[_pose(origin_2, heading)] += REPEAT_COST  # type: ignore[assignment]
        if math.dist(origin_2, position_2) >= LEAST_PROGRESS_CELLS:
            return False
        self._costs[_pose(position_2, heading)] += BUMP_COST  # type: ignore[assignment]
        self._bumps.append(position_2 + STEPS_D2[heading] * 0.8)
        return True

    def _is_stale(self, corner_2: NDArray[np.intp], obstacles_HW: NDArray[np.bool_], position_2: Cells) -> bool:
        if self.route_K2 is None:
            return True
        is_lost = math.dist(self.route_K2[0], position_2) > ARRIVAL_CELLS
        return is_lost or self._obstacles_on_route(corner_2, obstacles_HW) > self._obstacles_at_plan

    def _obstacles_on_route(self, corner_2: NDArray[np.intp], obstacles_HW: NDArray[np.bool_]) -> int:
        if self.route_K2 is None:
            return 0
        cells_K2 = (self.route_K2[:WATCHED_CELLS] - corner_2).astype(np.intp)
        return int((_clearances(obstacles_HW, cells_K2 + 0.5) < BODY_CELLS - 1).sum())

    def _speeds(
        self, corner_2: NDArray[np.intp], obstacles_HW: NDArray[np.bool_], walked_HW: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        speeds_HW = np.ones(obstacles_HW.shape)
        if obstacles_HW.any():
            speeds_HW = np.interp(ndimage.distance_transform_edt(~obstacles_HW), CLEARANCES, SPEEDS)
        for row, column in (np.reshape(self._bumps, (-1, 2)) - corner_2 - BUMP_CELLS).astype(np.intp):
            speeds_HW[row : row + 2 * BUMP_CELLS + 1, column : column + 2 * BUMP_CELLS + 1] *= BUMP_SLOWING
        return np.maximum(speeds_HW, np.where(walked_HW, WALKED_SPEED, SPEEDS[0]))

    def _best_heading(
        self, corner_2: NDArray[np.intp], obstacles_HW: NDArray[np.bool_], position_2: Cells, heading: int
    ) -> int:
        """The step that gains the most along the route, for its turns and its risk of a collision."""
        assert self.route_K2 is not None
        ahead_K2, ends_D2 = self.route_K2[:FOLLOWED_CELLS], position_2 + STEPS_D2
        gains_K = np.r_[0, _gaps(ahead_K2[1:], ahead_K2[:-1]).cumsum()]
        costs_D = (STRAYING_COST * _gaps(ends_D2[:, None], ahead_K2) - gains_K).min(1)
        for share in (0.5, 1.0):
            clearances_D = _clearances(obstacles_HW, position_2 + share * STEPS_D2 - corner_2)
            costs_D += SQUEEZE_COST * share * (BODY_CELLS - clearances_D).clip(0)
        turns_D = (np.arange(HEADINGS) - heading) % HEADINGS
        costs_D += TURN_COST * np.minimum(turns_D, HEADINGS - turns_D)
        return int((costs_D + [self._costs[_pose(position_2, each)] for each in range(HEADINGS)]).argmin())


def find_route(speeds_HW: NDArray[np.float64], start_2: Cells, goals_G2: Cells, is_direction: bool) -> Cells | None:
    """Centres of cells [K, 2] from the start to the goal that is quickest to reach. Marching frees the GIL."""
    times_HW = eikonalfm.fast_marching(speeds_HW, tuple(start_2.astype(int)), (1.0, 1.0), 1)
    if is_direction:
        rows_H1, columns_W = np.ogrid[: len(times_HW), : times_HW.shape[1]]
        left_HW = np.hypot(rows_H1 - goals_G2[0, 0], columns_W - goals_G2[0, 1])
        through_HW = times_HW + left_HW
        through_HW[1:-1, 1:-1] = np.inf  # only the edge leads on
        costs_HW = through_HW if times_HW.flat[through_HW.argmin()] < TOO_LONG else left_HW + times_HW * SPEEDS[1]
        end = np.unravel_index(np.where(times_HW < TOO_LONG, costs_HW, np.inf).argmin(), times_HW.shape)
    else:
        cells_G2 = goals_G2.astype(np.intp)
        end = tuple(cells_G2[times_HW[*cells_G2.T].argmin()])
    return _descend(times_HW, *map(int, end))[::-1] + 0.5 if times_HW[end] < TOO_LONG else None


@numba.njit(cache=True, nogil=True)
def _descend(times_HW: NDArray[np.float64], row: int, column: int) -> NDArray[np.int64]:
    cells = [(row, column)]
    while True:
        steepest, best = 0.0, (row, column)
        for near_row in range(max(row - 1, 0), min(row + 2, times_HW.shape[0])):
            for near_column in range(max(column - 1, 0), min(column + 2, times_HW.shape[1])):
                length = max(math.hypot(near_row - row, near_column - column), 1)
                slope = (times_HW[row, column] - times_HW[near_row, near_column]) / length
                if slope > steepest:
                    steepest, best = slope, (near_row, near_column)
        if steepest == 0:
            return np.array(cells)
        row, column = best
        cells.append(best)


@numba.njit(cache=True, nogil=True)
def _clearances(obstacles_HW: NDArray[np.bool_], positions_K2: Cells) -> NDArray[np.float64]:
    """Cells to the nearest obstacle, as far as they matter to the body."""
    reach = math.ceil(BODY_CELLS)
    clearances_K = np.full(len(positions_K2), float(reach))
    for index, (y, x) in enumerate(positions_K2):
        for row in range(max(int(y) - reach, 0), min(int(y) + reach + 1, obstacles_HW.shape[0])):
            for column in range(max(int(x) - reach, 0), min(int(x) + reach + 1, obstacles_HW.shape[1])):
                if obstacles_HW[row, column]:
                    clearances_K[index] = min(clearances_K[index], math.hypot(row + 0.5 - y, column + 0.5 - x))
    return clearances_K


def _gaps(first_2: Cells, second_2: Cells) -> Cells:
    return np.linalg.norm(first_2 - second_2, axis=-1)


def _pose(position_2: Cells, heading: int) -> tuple[int, ...]:
    return int(position_2[0]), int(position_2[1]), heading
