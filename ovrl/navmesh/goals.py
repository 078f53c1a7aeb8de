"""The distance to the nearest of many goals, without a path to each.

Lines of sight give every goal a lower bound, which is mostly its exact distance. Only goals whose bound beats the
best path so far get a path of their own, so the answer is the plain minimum.
Shapes: N starts, G goals, V vertices, L lines of sight.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.navmesh.detour import MAX_CORNERS
from ovrl.navmesh.geometry import INFINITY, ZERO, Array, as_points, fill, gap, inner, kernel, put, row, variable
from ovrl.navmesh.paths import Place, coincide, find_path, locate, new_search
from ovrl.navmesh.sight import HIDDEN, View, look, new_view, sightlines
from ovrl.navmesh.surface import NONE, Surface

ROUNDING = np.float32(1 - 2e-6)
"""Bounds and paths add the same legs in different orders."""
LINE = np.dtype([("end", "i4"), ("length", "f4")])
GOAL = np.dtype([("polygon", "i8"), ("points", "f4", (2, 3))])
"""A `Place`: its polygon, then its snapped point and its anchor."""


class Lines(NamedTuple):
    """Lines of sight from each vertex, shortest first: those of vertex v are `lines[starts[v]:starts[v + 1]]`."""

    starts: Array
    lines: Array


class Guide(NamedTuple):
    """What is known of the goals from every vertex."""

    vertices_V3: Array
    to_vertices: Lines
    to_goals: Lines
    remaining_V: Array
    """The lower bound to the nearest goal."""
    nearest_V: Array
    """That goal."""


class Goals(NamedTuple):
    """All that the kernels need."""

    surface: Surface
    places: Array
    """[G] records of `GOAL`, without the goals that are off the navmesh."""
    guide: Guide


_NO_LINES = Lines(np.zeros(1, np.int64), np.empty(0, LINE))
_NO_GUIDE = Guide(np.empty((0, 3), np.float32), _NO_LINES, _NO_LINES, np.empty(0, np.float32), np.empty(0, np.int32))


def _lines_to(surface: Surface, vertices_V3: Array, homes: Array, points: Array, names: Array) -> Lines:
    """Lines from the vertices to the points that see them. Points of the same name are one end."""
    pairs_L2, needed = np.empty((0, 2), np.int64), 64 * len(homes) + 1
    while needed > len(pairs_L2):
        pairs_L2 = np.empty((needed, 2), np.int64)
        needed = sightlines(surface.polygons, len(vertices_V3), homes, points, pairs_L2)
    seers_L, vertices_L = pairs_L2[:needed].T
    distinct = np.unique(names[seers_L] * len(vertices_V3) + vertices_L, return_index=True)[1]
    seers_L, vertices_L = seers_L[distinct], vertices_L[distinct]
    lines = np.empty(len(seers_L), LINE)
    lines["end"], lines["length"] = names[seers_L], np.linalg.norm(points[seers_L] - vertices_V3[vertices_L], axis=1)
    order = np.lexsort((lines["length"], vertices_L))
    return Lines(np.searchsorted(vertices_L[order], np.arange(len(vertices_V3) + 1)), lines[order])


def lines_between_vertices(surface: Surface, vertices_V3: Array) -> Lines:
    polygons = surface.polygons
    used_P6 = (np.arange(MAX_CORNERS) < polygons["count"][:, None]) & (polygons["island"][:, None] != NONE)
    names = polygons["vertices"][used_P6].astype(np.int64)
    return _lines_to(surface, vertices_V3, np.nonzero(used_P6)[0].copy(), vertices_V3[names], names)


class PreparedGoals:
    """A `GoalSet`. It is read-only once made, so threads can share it."""

    def __init__(self, surface: Surface, points: NDArray[np.float32], graph: Callable[[], tuple[Array, Lines]]) -> None:
        """`graph` gives the vertices and the lines between them, which a single goal does not need."""
        self.points = points
        places = _locate_goals(surface, points)
        places = places[places["polygon"] != NONE]
        self.prepared = Goals(surface, places, _guide(surface, places, *graph()) if len(places) > 1 else _NO_GUIDE)

    def distance(self, starts: ArrayLike) -> NDArray[np.float32]:
        return goal_distances(self.prepared, as_points(starts))


def _guide(surface: Surface, goals: Array, vertices_V3: Array, to_vertices: Lines) -> Guide:
    anchors_G3 = goals["points"][:, 1].copy()
    to_goals = _lines_to(surface, vertices_V3, goals["polygon"].copy(), anchors_G3, np.arange(len(goals)))
    sees_goal_V = np.diff(to_goals.starts) > 0
    closest = to_goals.lines[to_goals.starts[:-1][sees_goal_V]]
    remaining_V, nearest_V = np.full(len(vertices_V3), INFINITY), np.full(len(vertices_V3), NONE, np.int32)
    remaining_V[sees_goal_V], nearest_V[sees_goal_V] = closest["length"], closest["end"]
    _spread(to_vertices, remaining_V, nearest_V, np.zeros_like(remaining_V), INFINITY)
    return Guide(vertices_V3, to_vertices, to_goals, remaining_V, nearest_V)


@kernel
def _locate_goals(surface: Surface, points_G3: Array) -> Array:
    goals = np.empty(len(points_G3), GOAL)
    for index in range(len(goals)):
        place = locate(surface, row(points_G3, index))
        goals[index].polygon = place.polygon
        for slot, point in enumerate((place.snapped, place.anchor)):
            put(goals[index].points, slot, point)
    return goals


@inner
def _place(goals: Array, index: int) -> Place:
    return Place(goals[index].polygon, row(goals[index].points, 0), row(goals[index].points, 1))


@kernel
def _spread(graph: Lines, reached_V: Array, sources_V: Array, remaining_V: Array, limit: Any) -> None:
    """Lower `reached` along lines of sight wherever it and `remaining` add up to less than the limit."""
    size = len(reached_V)
    ring, queued_V = np.empty(size + 1, np.int64), np.empty(size, np.uint8)
    head = tail = 0
    for vertex in range(size):
        queued_V[vertex] = reached_V[vertex] + remaining_V[vertex] < limit
        ring[tail] = vertex
        tail += int(queued_V[vertex] > 0)
    while head != tail:
        vertex = ring[head]
        head, queued_V[vertex] = head + 1 if head < size else 0, False
        for index in range(graph.starts[vertex], graph.starts[vertex + 1]):
            end, length = graph.lines[index].end, reached_V[vertex] + graph.lines[index].length
            if length + remaining_V[end] < limit and length < reached_V[end]:
                reached_V[end], sources_V[end] = length, sources_V[vertex]
                if not queued_V[end]:
                    ring[tail], queued_V[end] = end, True
                    tail = tail + 1 if tail < size else 0


@inner
def _bound_by_sight(guide: Guide, goals: Array, view: View, start: Place, reached_V: Array, bounds_G: Array) -> int:
    """Set the straight distance to whatever may be in view. Gives the most promising goal, or NONE."""
    best, least = NONE, INFINITY
    for vertex in range(len(reached_V)):
        reached_V[vertex] = INFINITY
        if view.vertices[vertex]:
            reached_V[vertex] = gap(start.anchor, row(guide.vertices_V3, vertex))
            if reached_V[vertex] + guide.remaining_V[vertex] < least:
                best, least = guide.nearest_V[vertex], reached_V[vertex] + guide.remaining_V[vertex]
    fill(bounds_G, INFINITY)
    for index in range(len(goals)):
        if view.polygons[goals[index].polygon] != HIDDEN:
            goal = _place(goals, index)
            bounds_G[index] = ZERO if coincide(start.snapped, goal.snapped) else gap(start.anchor, goal.anchor)
            if bounds_G[index] < least:
                best, least = index, bounds_G[index]
    return best


@inner
def _bound_round_corners(guide: Guide, reached_V: Array, bounds_G: Array, limit: Any) -> None:
    for vertex in range(len(reached_V)):
        if reached_V[vertex] + guide.remaining_V[vertex] < limit:
            for index in range(guide.to_goals.starts[vertex], guide.to_goals.starts[vertex + 1]):
                line = guide.to_goals.lines[index]
                if reached_V[vertex] + line.length >= limit:
                    break
                bounds_G[line.end] = min(bounds_G[line.end], reached_V[vertex] + line.length)


@kernel
def goal_distances(prepared: Goals, starts_N3: Array) -> Array:
    surface, goals, guide = prepared
    polygons, vertex_count = surface.polygons, len(guide.vertices_V3)
    search, view = new_search(len(polygons)), new_view(len(polygons), vertex_count)
    reached_V, unused_V = np.empty(vertex_count, np.float32), np.empty(vertex_count, np.int32)
    bounds_G, distances_N = np.empty(len(goals), np.float32), np.empty(len(starts_N3), np.float32)
    for index in range(len(starts_N3)):
        distances_N[index] = INFINITY
        start = locate(surface, row(starts_N3, index))
        if start.polygon == NONE or len(goals) == 0:
            continue
        if len(goals) == 1:
            distances_N[index] = find_path(polygons, search, start, _place(goals, variable(0)))[1]
            continue
        look(polygons, view, start.polygon, start.anchor)
        first = _bound_by_sight(guide, goals, view, start, reached_V, bounds_G)
        if first == NONE:
            continue
        best = find_path(polygons, search, start, _place(goals, first))[1]
        _spread(guide.to_vertices, reached_V, unused_V, guide.remaining_V, best / ROUNDING)
        _bound_round_corners(guide, reached_V, bounds_G, best / ROUNDING)
        for goal in range(len(goals)):
            if bounds_G[goal] * ROUNDING < best and goal != first:
                best = min(best, find_path(polygons, search, start, _place(goals, goal))[1])
        distances_N[index] = best
    return distances_N
