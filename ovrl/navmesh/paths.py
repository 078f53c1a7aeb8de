"""Kernels for habitat-sim's path: A* over the polygons' edge midpoints, then a string pulled through that corridor.

It is not always the shortest path. Scores are defined by it, so it is kept as it is, limits included.
Shapes: N queries, K corners, P polygons.
"""

from typing import Any, NamedTuple

import numpy as np

from ovrl.navmesh.geometry import (
    HALF,
    INFINITY,
    MILLIMETRE,
    ZERO,
    Array,
    Point,
    closest_on_edge,
    covers,
    edge,
    fill,
    gap,
    inner,
    kernel,
    put,
    row,
    squared_gap,
    turn,
    variable,
)
from ovrl.navmesh.nearest import project
from ovrl.navmesh.surface import NONE, Surface

MAX_NODES, MAX_CORRIDOR = 2048, 256
HEURISTIC_SCALE = np.float32(0.999)
SAME_CORNER = np.float32(2.0**-28)
SAME_COORDINATE = np.float32(1e-5)
NODE = np.dtype(
    [("x", "f4"), ("y", "f4"), ("z", "f4"), ("cost", "f4"), ("total", "f4"), ("parent", "i4"), ("side", "i4")]
)
UNSEEN, OPEN, CLOSED = 0, 1, 2


class Place(NamedTuple):
    polygon: int
    snapped: Point
    """Where A* starts or ends."""
    anchor: Point
    """Where the string is tied: the point itself if it is over its polygon, else the closest on the outline."""


class Search(NamedTuple):
    """Working memory, of one call."""

    nodes: Array
    states: Array
    frontier: Array
    corridor: Array
    corners: Array


@kernel
def new_search(polygon_count: int) -> Search:
    return Search(
        np.empty(polygon_count, NODE),
        np.empty(polygon_count, np.uint8),
        np.empty(polygon_count, np.int64),
        np.empty(MAX_CORRIDOR, np.int64),
        np.empty((MAX_CORRIDOR + 2, 3), np.float32),
    )


@inner
def locate(surface: Surface, point: Point) -> Place:
    home, snapped = project(surface, point)
    anchor, least = point, INFINITY
    if home != NONE and not covers(surface.polygons[home], point):
        for side in range(surface.polygons[home].count):
            closest, squared = closest_on_edge(surface.polygons[home], side, point)
            if squared < least:
                anchor, least = closest, squared
    return Place(home, snapped, anchor)


@inner
def coincide(a: Point, b: Point) -> bool:
    """Equality as habitat-sim's vectors have it, with a tolerance that grows with the coordinate."""
    for axis in range(3):
        difference = abs(a[axis] - b[axis])
        if difference >= SAME_COORDINATE and difference >= SAME_COORDINATE * (abs(a[axis]) + abs(b[axis])):
            return False
    return True


@inner
def _search(polygons: Array, search: Search, start: Place, goal: Place) -> bool:
    """A*, in which a polygon stays at the midpoint of the edge that first led to it. True if it arrives."""
    nodes, states, frontier = search.nodes, search.states, search.frontier
    fill(states, np.uint8(UNSEEN))
    first = nodes[start.polygon]
    first.x, first.y, first.z = start.snapped
    first.parent, first.cost, first.total = NONE, ZERO, ZERO
    frontier[0], states[start.polygon] = start.polygon, OPEN
    waiting = seen = 1
    while waiting and seen <= MAX_NODES:
        slot, least = 0, INFINITY
        for index in range(waiting):  # the frontier of a house is short: a scan beats a heap
            if nodes[frontier[index]].total < least:
                slot, least = index, nodes[frontier[index]].total
        current = frontier[slot]
        if current == goal.polygon:
            return True
        waiting -= 1
        frontier[slot], states[current] = frontier[waiting], CLOSED
        here, polygon = nodes[current], polygons[current]
        for side in range(polygon.count):
            neighbour = polygon.neighbours[side]
            if neighbour == NONE or neighbour == here.parent:
                continue
            node, state = nodes[neighbour], states[neighbour]
            if state == UNSEEN:
                a, b = edge(polygon, side)
                node.x, node.y, node.z = (a[0] + b[0]) * HALF, (a[1] + b[1]) * HALF, (a[2] + b[2]) * HALF
                node.total = INFINITY
                seen += 1
            position = (node.x, node.y, node.z)
            cost, remaining = here.cost + gap((here.x, here.y, here.z), position), gap(position, goal.snapped)
            total = cost + (remaining if neighbour == goal.polygon else remaining * HEURISTIC_SCALE)
            if total < node.total:
                node.parent, node.side, node.cost, node.total = current, side, cost, total
                if state != OPEN:
                    frontier[waiting], states[neighbour] = neighbour, OPEN
                    waiting += 1
    return False


@inner
def _add_corner(corners_K3: Array, count: int, point: Point) -> int:
    put(corners_K3, count, point)
    return count + (squared_gap(row(corners_K3, count - 1), point) >= SAME_CORNER)


@inner
def _pull_string(polygons: Array, search: Search, gates: int, start: Point, goal: Point) -> int:
    """The funnel algorithm. The corridor runs from the goal back, so gates count down; -1 is the goal itself."""
    count = variable(1)
    put(search.corners, count - 1, start)
    apex = left = right = start
    gate = left_gate = right_gate = gates - 1
    while gate >= -1:
        new_left = new_right = goal
        if gate >= 0:
            node = search.nodes[search.corridor[gate]]
            polygon, side = polygons[node.parent], variable(node.side)
            new_left, new_right = edge(polygon, side)
            if gate == gates - 1 and closest_on_edge(polygon, side, start)[1] < MILLIMETRE * MILLIMETRE:
                gate -= 1
                continue
        bends = False
        if turn(apex, right, new_right) <= ZERO:
            if squared_gap(apex, right) < SAME_CORNER or turn(apex, left, new_right) > ZERO:
                right, right_gate = new_right, gate
            else:
                bends, apex, gate = True, left, left_gate
        if not bends and turn(apex, left, new_left) >= ZERO:
            if squared_gap(apex, left) < SAME_CORNER or turn(apex, right, new_left) < ZERO:
                left, left_gate = new_left, gate
            else:
                bends, apex, gate = True, right, right_gate
        if bends:
            count = _add_corner(search.corners, count, apex)
            left, right, left_gate, right_gate = apex, apex, gate, gate
            if count >= MAX_CORRIDOR:
                return 0
        gate -= 1
    return _add_corner(search.corners, count, goal)


@inner
def find_path(polygons: Array, search: Search, start: Place, goal: Place) -> tuple[int, Any]:
    """Fill `search.corners`. Gives their number and the path's length; 0 and infinity if there is none."""
    if start.polygon == NONE or goal.polygon == NONE:
        return 0, INFINITY
    if coincide(start.snapped, goal.snapped):
        for index, point in enumerate((start.snapped, goal.snapped)):
            put(search.corners, index, point)
        return 2, ZERO
    if polygons[start.polygon].island != polygons[goal.polygon].island or not _search(polygons, search, start, goal):
        return 0, INFINITY
    gates, current = variable(0), goal.polygon
    while current != start.polygon:
        search.corridor[gates], current = current, search.nodes[current].parent
        gates += 1
        if gates == MAX_CORRIDOR:
            return 0, INFINITY
    count = _pull_string(polygons, search, gates, start.anchor, goal.anchor)
    length = ZERO if count else INFINITY
    for index in range(1, count):
        length += gap(row(search.corners, index - 1), row(search.corners, index))
    return count, length


@kernel
def find_paths(surface: Surface, starts_N3: Array, goals_N3: Array) -> tuple[Array, Array]:
    """Each pair's distance [N], and the corners of the last pair's path [K, 3]."""
    distances_N, search, count = np.empty(len(starts_N3), np.float32), new_search(len(surface.polygons)), 0
    for index in range(len(starts_N3)):
        start, goal = locate(surface, row(starts_N3, index)), locate(surface, row(goals_N3, index))
        count, distances_N[index] = find_path(surface.polygons, search, start, goal)
    return distances_N, search.corners[:count]
