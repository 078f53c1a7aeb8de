"""Many environments' navmeshes and goals, so that one call answers for all of them, whatever their scenes.

Shapes: N chosen slots.
"""

from typing import Any

import numpy as np
from numba.typed import List

from ovrl.navmesh.geometry import Array, kernel, put, row
from ovrl.navmesh.goals import Goals, PreparedGoals, goal_distances
from ovrl.navmesh.stepping import step_all


class NavMeshSlots:
    """A navmesh's goal set in each slot. Row i of the points [N, 3], which are float32, belongs to `slots_N[i]`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._table: Any = None

    def place(self, slot: int, goals: PreparedGoals) -> None:
        if self._table is None:
            self._table = _new_table(goals.prepared, self._size)
        _place(self._table, slot, goals.prepared)

    def step(self, slots_N: Array, origins_N3: Array, targets_N3: Array, sliding: bool) -> Array:
        return _step_each(self._table, slots_N, origins_N3, targets_N3, sliding)

    def distance(self, slots_N: Array, starts_N3: Array) -> Array:
        return _distance_each(self._table, slots_N, starts_N3)


# Only kernels touch the table: its methods for Python would be compiled again by every process.
@kernel
def _new_table(goals: Goals, size: int) -> Any:
    table = List()
    for _ in range(size):
        table.append(goals)
    return table


@kernel
def _place(table: Any, slot: int, goals: Goals) -> None:
    table[slot] = goals


@kernel
def _step_each(table: Any, slots_N: Array, origins_N3: Array, targets_N3: Array, sliding: bool) -> Array:
    ends_N3 = np.empty_like(origins_N3)
    for index, slot in enumerate(slots_N):
        end_13 = step_all(table[slot].surface, origins_N3[index : index + 1], targets_N3[index : index + 1], sliding)
        put(ends_N3, index, row(end_13, 0))
    return ends_N3


@kernel
def _distance_each(table: Any, slots_N: Array, starts_N3: Array) -> Array:
    distances_N = np.empty(len(slots_N), np.float32)
    for index, slot in enumerate(slots_N):
        distances_N[index] = goal_distances(table[slot], starts_N3[index : index + 1])[0]
    return distances_N
