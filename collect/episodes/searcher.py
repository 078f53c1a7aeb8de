"""The script behind a demonstration: look around, explore until the object shows, walk up to it, face it, stop.

It is written to be cloned. It learns where the object is only by seeing it, it prefers what is in view, and when
the view gives no reason to turn right it turns left.

Shapes: C cells, P spots, H x W pixels.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import STEP_METRES, Action

from .floor import Floor, cell_at
from .objectnav import GoalObject
from .places import yaw_towards
from .steering import HEADINGS, TURN
from .survey import Survey

LOOK_AROUND_TURNS = HEADINGS - 1
NOTICED_SHARE = 0.01
"""Of the frame: a patch of 6 x 6 pixels at 64 px."""
STOP_METRES = 0.65
"""From the object. View points reach 1 m, so a clone may stop a step early."""
ROOM_METRES = 0.08
FACING = 0.6 * TURN
AT_HAND_METRES, VISITED_METRES = 0.6, 1.0
MIN_LEAD_METRES = 1.25
WORTH_A_WALK, WORTH_GOING_ON = 1.0, 0.4
"""Square metres of unseen floor near a spot."""
MAX_RIGHT_TURNS = 3
OTHER_FLOOR_WEIGHT = 0.02
LATE_CHANCE, BUMP_CHANCE = 0.12, 0.4
"""Of stepping on when a turn is due, in the open and with an obstacle in the way. Corrections and recoveries follow.

It is drawn anew at each step and is under a half, so that a turn is the commonest label wherever one is due.
"""


class Sight(NamedTuple):
    position_3: NDArray[np.float32]
    yaw: float
    collided: bool
    instances_HW: NDArray[np.int32]
    distances_P: NDArray[np.float32]
    across_P: NDArray[np.float32]
    """See `Survey.look`."""


@dataclass(frozen=True)
class Approach:
    """Where to stand at an object, and the way there."""

    goal: GoalObject
    view_point_C: NDArray[np.bool_]
    close_C: NDArray[np.bool_]
    field_C: NDArray[np.float32]

    @staticmethod
    def plan(goal: GoalObject, survey: Survey) -> "Approach":
        clearance_C = survey.steering.clearance_C
        plain_V = goal.shares_V >= np.median(goal.shares_V) / 2
        roomy_V = plain_V & (clearance_C[goal.cells_V] >= min(ROOM_METRES, clearance_C[goal.cells_V[plain_V]].max()))
        near = max(STOP_METRES, goal.distances_V[roomy_V].min() + STEP_METRES / 2)
        view_point_C, close_C = np.zeros((2, len(clearance_C)), bool)
        view_point_C[goal.cells_V] = True
        close_C[goal.cells_V[plain_V & (goal.distances_V <= near)]] = True
        # Aiming deeper than is needed keeps the last step from falling just short.
        deep_V = roomy_V & (goal.distances_V <= near - STEP_METRES / 2.5)
        return Approach(goal, view_point_C, close_C, survey.steering.field(goal.cells_V[deep_V]))


class Searcher:
    def __init__(
        self, floor: Floor, survey: Survey, approaches: list[Approach], start_height: float, rng: np.random.Generator
    ) -> None:
        self._floor, self._survey, self._rng = floor, survey, rng
        self._unnoticed = list(approaches)
        self._noticed: list[Approach] = []
        self._approach_C: NDArray[np.float32] | None = None
        same_floor_P = np.abs(survey.points_P3[:, 1] - start_height) < 1.0
        self._unseen_P = survey.areas_P * np.where(same_floor_P, 1.0, OTHER_FLOOR_WEIGHT)
        self._unvisited_P = self._unseen_P.copy()
        self._target: int | None = None
        self._target_in_sight = False
        self._patience = 0.0
        self._steps = self._heading = 0
        self._least_cost, self._settled = math.inf, False
        self._previous = Action.STOP
        self._blocked: set[int] = set()

    def act(self, sight: Sight) -> Action | None:
        """The next action, or None to give up."""
        if self._previous == Action.MOVE_FORWARD:
            self._blocked = self._blocked | {self._heading} if sight.collided else set()
        self._unseen_P[np.isfinite(sight.across_P) | (sight.distances_P < AT_HAND_METRES)] = 0
        self._unvisited_P[sight.distances_P < VISITED_METRES] = 0
        self._notice(sight)
        if self._approach_C is not None:
            action = self._approach(sight, self._approach_C)
        elif self._steps < LOOK_AROUND_TURNS:
            action = Action.TURN_LEFT
        else:
            action = self._explore(sight)
        self._steps += 1
        self._heading = (self._heading + (action == Action.TURN_LEFT) - (action == Action.TURN_RIGHT)) % HEADINGS
        self._previous = action or Action.STOP
        return action

    def _notice(self, sight: Sight) -> None:
        pixels = sight.instances_HW
        shown = [np.count_nonzero(pixels == each.goal.id) >= NOTICED_SHARE * pixels.size for each in self._unnoticed]
        for index in np.flatnonzero(shown)[::-1]:
            approach, cell = self._unnoticed.pop(index), self._cell(sight)
            if cell < 0 or approach.field_C[cell] < np.inf:
                self._noticed.append(approach)
                self._approach_C = np.minimum.reduce([each.field_C for each in self._noticed])

    def _cell(self, sight: Sight) -> int:
        x, y, z = sight.position_3.tolist()
        return cell_at(self._floor.columns, x, y, z)

    def _approach(self, sight: Sight, field_C: NDArray[np.float32]) -> Action | None:
        cell = self._cell(sight)
        at = [each for each in self._noticed if cell >= 0 and each.view_point_C[cell]]
        if at and self._previous == Action.MOVE_FORWARD:  # once a step brings it no nearer, any view point will do
            self._settled, self._least_cost = field_C[cell] >= self._least_cost, field_C[cell]
        reached = [each.goal for each in at if each.close_C[cell] or self._settled]
        if not reached:
            return self._steer(sight, field_C, max_right_turns=HEADINGS // 2 - 1)
        bearings = [yaw_towards(goal.centre_3 - sight.position_3) - sight.yaw for goal in reached]
        bearing = min((math.remainder(each, math.tau) for each in bearings), key=abs)
        return Action.STOP if abs(bearing) <= FACING else Action.TURN_LEFT if bearing > 0 else Action.TURN_RIGHT

    def _explore(self, sight: Sight) -> Action | None:
        self._choose_target(sight)
        if self._target is None:  # all the floor has been seen, but from afar, and furniture hides things
            self._unseen_P = self._unvisited_P.copy()
            return Action.TURN_LEFT if self._unseen_P.any() else None
        return self._steer(sight, self._survey.field_to(self._target), MAX_RIGHT_TURNS)

    def _choose_target(self, sight: Sight) -> None:
        """Hold on to a spot that was picked in view. Else pick one in view, or failing that, one never seen."""
        survey, target = self._survey, self._target
        gains_P = survey.near_PP @ self._unseen_P
        self._patience -= 1
        if target is not None and self._patience < 0:
            self._unseen_P[survey.near_PP[[target]].indices] = gains_P[target] = 0
        if target is not None and self._target_in_sight:
            if gains_P[target] >= WORTH_GOING_ON and sight.distances_P[target] > AT_HAND_METRES:
                return
            target = None
        leads_P = np.isfinite(sight.across_P) & (sight.distances_P >= MIN_LEAD_METRES) & (gains_P >= WORTH_A_WALK)
        self._target_in_sight = bool(leads_P.any())
        if not self._target_in_sight and target is not None and self._unseen_P[target] > 0:
            return
        walks_P = survey.walks_from(int(sight.distances_P.argmin()))
        if self._target_in_sight:
            appeal_P = np.where(leads_P, gains_P * (1 - abs(sight.across_P) / 2) * (0.2 + survey.clearance_P), 0)
        else:
            appeal_P = (self._unseen_P > 0) * gains_P / (2 + walks_P) ** 2
        best = int(np.argmax(appeal_P * np.isfinite(walks_P)))
        self._target = best if appeal_P[best] > 0 and walks_P[best] < np.inf else None
        self._patience = HEADINGS + 3 * walks_P[best] / STEP_METRES

    def _steer(self, sight: Sight, field_C: NDArray[np.float32], max_right_turns: int) -> Action | None:
        barred = [(heading - self._heading) % HEADINGS for heading in self._blocked]
        left_turns, free_steps = self._survey.steering.best_heading(field_C, sight.position_3, sight.yaw, barred)
        if left_turns is None:
            return None
        walking = self._previous == Action.MOVE_FORWARD
        chance = BUMP_CHANCE if free_steps <= (2 if walking else 0) else LATE_CHANCE * walking
        if left_turns == 0 or (not self._blocked and self._rng.random() < chance):
            return Action.MOVE_FORWARD
        return Action.TURN_RIGHT if HEADINGS - left_turns <= max_right_turns else Action.TURN_LEFT
