"""The balanced tree of boxes that finds polygons near a point, laid out in preorder as Detour stores it.

Shapes: P polygons, N = 2P - 1 nodes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


def _levels(count: int) -> Iterator[tuple[Indices, Indices, Indices]]:
    """From the root down: each node's place in preorder, and the start and stop of the leaves under it."""
    places, starts, stops = np.array([0]), np.array([0]), np.array([count])
    while len(places):
        yield places, starts, stops
        branch = stops - starts > 1
        places, starts, stops = places[branch], starts[branch], stops[branch]
        half = (stops - starts) // 2
        places = np.column_stack([places + 1, places + 2 * half]).ravel()
        starts, stops = (
            np.column_stack([starts, starts + half]).ravel(),
            np.column_stack([starts + half, stops]).ravel(),
        )


def _enclose(boxes_P23: NDArray[Any], starts: Indices, stops: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
    cuts = np.column_stack([starts, stops]).ravel()
    padded = np.concatenate([boxes_P23, boxes_P23[:1]])  # reduceat takes no cut at the very end
    return np.minimum.reduceat(padded[:, 0], cuts)[::2], np.maximum.reduceat(padded[:, 1], cuts)[::2]


def order_leaves(boxes_P23: NDArray[Any]) -> Indices:
    """Sort polygons so that every branch halves them along its longest side."""
    leaves = np.arange(len(boxes_P23))
    for _, starts, stops in _levels(len(leaves)):
        low, high = _enclose(boxes_P23[leaves], starts, stops)
        sizes = stops - starts
        node = np.repeat(np.arange(len(sizes)), sizes)
        slots = np.arange(len(node)) + (stops - np.cumsum(sizes))[node]
        members = leaves[slots]
        leaves[slots] = members[np.lexsort((boxes_P23[members, 0, (high - low).argmax(1)[node]], node))]
    return leaves


def build_tree(boxes_P23: NDArray[Any], leaves_P: NDArray[Any], node: np.dtype[np.void]) -> NDArray[np.void]:
    """[N] records with `low`, `high` and `index`: a leaf's polygon, or minus the number of nodes in a branch."""
    tree = np.zeros(2 * len(leaves_P) - 1, node)
    ordered_P23 = boxes_P23[leaves_P]
    for places, starts, stops in _levels(len(leaves_P)):
        tree["low"][places], tree["high"][places] = _enclose(ordered_P23, starts, stops)
        tree["index"][places] = np.where(stops - starts == 1, leaves_P[starts], 1 - 2 * (stops - starts))
    return tree
