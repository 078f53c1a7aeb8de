"""Outlines to convex polygons: cut off the shortest ears, then join the triangles across their longest edges."""

from collections import defaultdict
from typing import NamedTuple

from ovrl.navmesh.baking.outlines import Outline
from ovrl.navmesh.baking.plane import Corner, blocked, edges, opens_towards
from ovrl.navmesh.detour import MAX_CORNERS
from ovrl.navmesh.geometry import flat_squared_gap, turn
from ovrl.navmesh.surface import NONE

WELD_CELLS = 2
"""Corners in one column are one vertex if their heights are this close."""

Polygon = list[int]


class PolygonMesh(NamedTuple):
    vertices: list[Corner]
    polygons: list[Polygon]
    regions: list[int]
    neighbours: list[list[int]]
    """Across each edge of each polygon; NONE at a wall."""


def build_polygons(outlines: list[Outline]) -> PolygonMesh:
    vertices: list[Corner] = []
    in_column: dict[tuple[int, int], list[int]] = defaultdict(list)

    def weld(corner: Corner) -> int:
        column = in_column[corner[0], corner[2]]
        for vertex in reversed(column):
            if abs(vertices[vertex][1] - corner[1]) <= WELD_CELLS:
                return vertex
        column.append(len(vertices))
        vertices.append(corner)
        return column[-1]

    polygons, regions = [], []
    for outline in outlines:
        numbers = [weld(corner) for corner in outline.corners]
        joined = _join([[numbers[index] for index in ear] for ear in _clip_ears(outline.corners)], vertices)
        polygons += joined
        regions += [outline.region] * len(joined)
    return PolygonMesh(vertices, polygons, regions, _neighbours(polygons))


def _clip_ears(corners: list[Corner]) -> list[Polygon]:
    ring, numbers = list(corners), list(range(len(corners)))
    triangles: list[Polygon] = []

    def cut_length(tip: int, grazing: bool = False) -> float:
        """Of the diagonal that would cut this corner off; infinite if it leaves the outline."""
        before, after = (tip - 1) % len(ring), (tip + 1) % len(ring)
        if not opens_towards(ring, before, ring[after], grazing) or blocked(ring, ring[before], ring[after], grazing):
            return float("inf")
        further = (after + grazing) % len(ring)  # as Recast measures it
        return flat_squared_gap(ring[before], ring[further])

    lengths = [cut_length(tip) for tip in range(len(ring))]
    while len(ring) > 3:
        tips = [*range(1, len(ring)), 0]
        choices = lengths
        if min(choices) == float("inf"):  # simplified walls can touch each other
            choices = [cut_length(tip, grazing=True) for tip in range(len(ring))]
        tip = min(tips, key=choices.__getitem__)
        if choices[tip] == float("inf"):
            return triangles
        triangles.append([numbers[tip - 1], numbers[tip], numbers[(tip + 1) % len(ring)]])
        del ring[tip], numbers[tip], lengths[tip]
        for changed in ((tip - 1) % len(ring), tip % len(ring)):
            lengths[changed] = cut_length(changed)
    return [*triangles, numbers]


def _join(polygons: list[Polygon], vertices: list[Corner]) -> list[Polygon]:
    """Join pairs while they stay convex: the longest shared edge first, and of equals the earliest pair."""
    owners = {edge: index for index, polygon in enumerate(polygons) for edge in edges(polygon)}
    lengths = {(a, b): flat_squared_gap(vertices[a], vertices[b]) for a, b in owners if a < b and (b, a) in owners}
    while lengths:
        longest = max(lengths.values())
        (first, second), (a, b) = min(
            (sorted((owners[a, b], owners[b, a])), (a, b)) for (a, b), length in lengths.items() if length == longest
        )
        del lengths[a, b]  # polygons only grow, so a pair that cannot join now never will
        if owners[a, b] != first:
            a, b = b, a
        if first == second or len(polygons[first]) + len(polygons[second]) - 2 > MAX_CORNERS:
            continue
        one, other = _from_edge(polygons[first], a, b), _from_edge(polygons[second], b, a)
        seams = (one[-2], a, other[1]), (other[-2], b, one[1])
        if any(turn(*(vertices[vertex] for vertex in seam)) <= 0 for seam in seams):
            continue
        polygons[first], polygons[second] = one[:-1] + other[:-1], polygons[-1]
        polygons.pop()
        for index in (first, second)[: 1 + (second < len(polygons))]:
            owners.update(dict.fromkeys(edges(polygons[index]), index))
    return polygons


def _from_edge(polygon: Polygon, a: int, b: int) -> Polygon:
    """The same polygon, starting at b and ending at a."""
    start = list(edges(polygon)).index((a, b)) + 1
    return polygon[start:] + polygon[:start]


def _neighbours(polygons: list[Polygon]) -> list[list[int]]:
    neighbours = [[NONE] * len(polygon) for polygon in polygons]
    sides = [
        (a, b, index, side) for index, polygon in enumerate(polygons) for side, (a, b) in enumerate(edges(polygon))
    ]
    unpaired = defaultdict(list)
    for a, b, index, side in sides:
        if a < b:
            unpaired[a, b].append((index, side))
    for a, b, index, side in sides:
        if a > b and unpaired[b, a]:
            other, other_side = unpaired[b, a].pop()
            if other != index:
                neighbours[index][side], neighbours[other][other_side] = other, index
    return neighbours
