"""Builds a bounding volume hierarchy by the binned surface area heuristic. `layout` describes the nodes.

Shapes: T triangles, M nodes. Here a box is its low corner and its negated high corner, so that a union is a minimum.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ovrl.render import layout

_BINS = 16
_EMPTY = 1e30

Floats = NDArray[np.float32]

_helper = njit(forceinline=True, error_model="numpy", fastmath=True)


class Bvh(NamedTuple):
    nodes_M16: NDArray[np.int32]
    order_T: NDArray[np.int32]
    """Leaves count triangles in this order."""


def build_bvh(triangles_T33: Floats) -> Bvh:
    a, b, c = triangles_T33.transpose(1, 0, 2)
    boxes_T6 = np.concatenate([np.minimum(np.minimum(a, b), c), -np.maximum(np.maximum(a, b), c)], axis=1)
    order_T = np.arange(len(boxes_T6), dtype=np.int32)
    nodes_M16 = np.zeros((len(boxes_T6) + 1, layout.NODE_WORDS), np.int32)
    bins = np.empty((_BINS + 1, 8), np.float32)
    todo = np.empty((layout.MAX_DEPTH, 4), np.int64)
    used = _build(boxes_T6, order_T, nodes_M16.view(np.float32), nodes_M16, bins, todo, _LIMITS, _TREES)
    return Bvh(nodes_M16[:used], order_T)


# Passed, not compiled in: numba's cache would not notice a change to `layout`.
_LIMITS = (layout.LEAF_BITS, layout.MAX_DEPTH)
_TREES = ((layout.GPU_LINKS, layout.GPU_LEAF_TRIANGLES), (layout.CPU_LINKS, layout.CPU_LEAF_TRIANGLES))
_COUNT, _COST_ABOVE = 6, 7  # a bin is a box, then these


@_helper
def _sweep(bins: Floats, index: int) -> float:
    """Add a bin to the running total in the last row, and return the total's cost."""
    for k in range(6):
        bins[_BINS, k] = min(bins[_BINS, k], bins[index, k])
    bins[_BINS, _COUNT] += bins[index, _COUNT]
    if bins[_BINS, _COUNT] == 0:
        return _EMPTY
    x, y, z = bins[_BINS, 0] + bins[_BINS, 3], bins[_BINS, 1] + bins[_BINS, 4], bins[_BINS, 2] + bins[_BINS, 5]
    return (x * y + y * z + z * x) * bins[_BINS, _COUNT]


@_helper
def _clear(bins: Floats, index: int) -> None:
    for k in range(6):
        bins[index, k] = _EMPTY
    bins[index, _COUNT] = 0


@_helper
def _split(boxes_T6: Floats, order_T: NDArray[np.int32], start: int, end: int, bins: Floats) -> int:
    """Partition a run of triangles at the cheapest plane, and return where the second part starts."""
    count = min(_BINS, end - start)
    best_cost, best_axis, best_plane = _EMPTY, -1, 0.0
    for axis in range(3):
        low, high = _EMPTY, -_EMPTY
        for i in range(start, end):
            centre = boxes_T6[i, axis] - boxes_T6[i, axis + 3]
            low, high = min(low, centre), max(high, centre)
        if high - low < 1e-7:
            continue
        scale = count / (high - low)
        for index in range(count):
            _clear(bins, index)
        for i in range(start, end):
            index = max(0, min(count - 1, int((boxes_T6[i, axis] - boxes_T6[i, axis + 3] - low) * scale)))
            for k in range(6):
                bins[index, k] = min(bins[index, k], boxes_T6[i, k])
            bins[index, _COUNT] += 1
        _clear(bins, _BINS)
        for index in range(count - 1, 0, -1):
            bins[index, _COST_ABOVE] = _sweep(bins, index)
        _clear(bins, _BINS)
        for index in range(1, count):
            cost = _sweep(bins, index - 1) + bins[index, _COST_ABOVE]
            if cost < best_cost:
                best_cost, best_axis, best_plane = cost, axis, low + index / scale
    middle = start
    if best_axis >= 0:
        for i in range(start, end):
            if boxes_T6[i, best_axis] - boxes_T6[i, best_axis + 3] < best_plane:
                order_T[i], order_T[middle] = order_T[middle], order_T[i]
                for k in range(6):
                    boxes_T6[i, k], boxes_T6[middle, k] = boxes_T6[middle, k], boxes_T6[i, k]
                middle += 1
    return middle if start < middle < end else (start + end) // 2


@njit(nogil=True, cache=True, error_model="numpy", fastmath=True)
def _build(
    boxes_T6: Floats,
    order_T: NDArray[np.int32],
    node_boxes_M16: Floats,
    nodes_M16: NDArray[np.int32],
    bins: Floats,
    todo: NDArray[np.int64],
    limits: tuple[int, int],
    trees: tuple[tuple[int, int], ...],
) -> int:
    leaf_bits, max_depth = limits
    parent, side, start, end, depth = 0, 0, 0, len(order_T), 0
    used, waiting = 1, 0
    while True:
        for k in range(6):
            extreme = np.float32(_EMPTY)
            for i in range(start, end):
                extreme = min(extreme, boxes_T6[i, k])
            node_boxes_M16[parent, 6 * side + k] = extreme if k < 3 else -extreme
        is_leaf = True
        for links, leaf_triangles in trees:
            fits = end - start <= leaf_triangles
            nodes_M16[parent, links + side] = ~(start << leaf_bits | end - start) if fits else used
            is_leaf &= fits
        if not is_leaf:
            # Halving from here on is sure to end within the kernels' stacks.
            must_halve = (end - start) >> min(max_depth - 2 - depth, 62) > 0
            middle = (start + end) // 2 if must_halve else _split(boxes_T6, order_T, start, end, bins)
            parent, side, depth, used = used, 0, depth + 1, used + 1
            todo[waiting, 0], todo[waiting, 1], todo[waiting, 2], todo[waiting, 3] = parent, middle, end, depth
            end, waiting = middle, waiting + 1
            continue
        if not waiting:
            return used
        side, waiting = 1, waiting - 1
        parent, start, end, depth = todo[waiting, 0], todo[waiting, 1], todo[waiting, 2], todo[waiting, 3]
