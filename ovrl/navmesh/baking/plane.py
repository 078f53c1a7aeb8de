"""Exact tests on grid corners (x, y, z), seen from above."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ovrl.navmesh.geometry import turn

Corner = tuple[int, int, int]
Item = TypeVar("Item")


def edges(ring: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    return zip(ring, [*ring[1:], *ring[:1]], strict=True)


def opens_towards(ring: Sequence[Corner], index: int, target: Corner, grazing: bool = False) -> bool:
    """Whether the line from a corner to the target sets off inside the outline."""
    before, corner, after = ring[index - 1], ring[index], ring[(index + 1) % len(ring)]
    margins = turn(corner, target, before), turn(corner, after, target)
    if turn(before, corner, after) < 0:
        return max(margins) > 0
    return min(margins) >= 0 if grazing else min(margins) > 0


def blocked(ring: Sequence[Corner], a: Corner, b: Corner, grazing: bool = False) -> bool:
    """Whether the line crosses an edge, or touches one unless grazing. Edges that end at a or b do not count."""
    (x_low, x_high), (z_low, z_high) = sorted((a[0], b[0])), sorted((a[2], b[2]))
    ends = a[::2], b[::2]
    for c, d in edges(ring):
        if (c[0] < x_low > d[0]) or (c[0] > x_high < d[0]) or (c[2] < z_low > d[2]) or (c[2] > z_high < d[2]):
            continue
        if c[::2] in ends or d[::2] in ends:
            continue
        apart = max(turn(a, b, c) * turn(a, b, d), turn(c, d, a) * turn(c, d, b))
        if apart < 0 or (apart == 0 and not grazing):
            return True
    return False
