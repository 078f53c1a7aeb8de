"""Dropping small islands, and merging small regions into their neighbours.

Shapes: F floor cells. Region 0 is none, and so stands for walls.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ovrl.navmesh.baking.borders import trace_borders
from ovrl.navmesh.baking.floor import Floor
from ovrl.navmesh.geometry import Array


@dataclass
class _Region:
    size: int
    """Cells; 0 once dropped or merged."""
    ring: list[int] = field(default_factory=list)
    """Neighbours, in order round its outline."""
    stacked: set[int] = field(default_factory=set)
    """Regions above or below it. One that covers itself, as a spiral stair does, is never merged."""


def tidy_regions(floor: Floor, regions: Array, smallest_island: int, merge_below: int) -> Array:
    """[F + 1] each cell's region, afterwards. Sizes are in cells."""
    table = _describe(floor, regions)
    _drop_small_islands(table, smallest_island)
    owners = np.array([number if region.size else 0 for number, region in enumerate(table)], np.int32)
    for absorbed, absorber in reversed(_merge(table, merge_below)):
        owners[absorbed] = owners[absorber]
    return owners[regions]


def _describe(floor: Floor, regions: Array) -> list[_Region]:
    table = [_Region(size) for size in np.bincount(regions).tolist()]
    table[0].size = 0
    for border in trace_borders(floor, regions):
        table[border.region].ring = table[border.region].ring or _without_repeats(border.beyond.tolist())
    cells = np.flatnonzero(regions)
    members, columns = regions[cells].astype(np.int64), np.searchsorted(floor.column_starts, cells, "right")
    for apart in range(1, len(cells)):
        stacked = columns[apart:] == columns[:-apart]
        if not stacked.any():
            break
        for pair in np.unique(members[apart:][stacked] * len(table) + members[:-apart][stacked]).tolist():
            upper, lower = divmod(pair, len(table))
            table[upper].stacked.add(lower)
            table[lower].stacked.add(upper)
    return table


def _without_repeats(ring: list[int]) -> list[int]:
    return [this for this, following in zip(ring, ring[1:] + ring[:1], strict=True) if this != following] or ring[:1]


def _drop_small_islands(table: list[_Region], smallest: int) -> None:
    visited = {0}
    for first in range(len(table)):
        if first in visited:
            continue
        visited.add(first)
        island = [first]
        for member in island:
            found = set(table[member].ring) - visited
            visited |= found
            island += found
        if sum(table[member].size for member in island) < smallest:
            for member in island:
                table[member].size = 0


def _can_join(table: list[_Region], number: int, other: int) -> bool:
    """Two regions that meet twice would enclose a hole, and stacked ones could not be drawn flat."""
    region = table[number]
    return region.size > 0 and region.ring.count(other) <= 1 and region.stacked.isdisjoint((number, other))


def _merge(table: list[_Region], merge_below: int) -> list[tuple[int, int]]:
    """Each region that is small or touches no wall joins its smallest neighbour. Gives (absorbed, absorber) pairs."""
    mentions = defaultdict(set)
    for number, region in enumerate(table):
        for other in (*region.ring, *region.stacked):
            mentions[other].add(number)
    merges: list[tuple[int, int]] = []
    while True:
        before = len(merges)
        for number, region in enumerate(table):
            if region.size > merge_below and 0 in region.ring:
                continue
            choices = [n for n in region.ring if _can_join(table, number, n) and _can_join(table, n, number)]
            chosen = min(choices, key=lambda other: table[other].size, default=0)
            target = table[chosen]
            if chosen == 0 or number not in target.ring:
                continue
            target.ring = _without_repeats(_opened(target.ring, number) + _opened(region.ring, chosen))
            target.stacked |= region.stacked
            target.size += region.size
            for other in (*region.ring, *region.stacked):
                mentions[other].add(chosen)
            region.size, region.ring = 0, []
            for other in mentions[number]:
                table[other].ring = _without_repeats([chosen if n == number else n for n in table[other].ring])
                table[other].stacked = {chosen if n == number else n for n in table[other].stacked}
            mentions[chosen] |= mentions[number]
            merges.append((number, chosen))
        if len(merges) == before:
            return merges


def _opened(ring: list[int], at: int) -> list[int]:
    index = ring.index(at)
    return ring[index + 1 :] + ring[:index]
