"""Floor cells to regions, which grow from the middles of open spaces as a water level falls.

Shapes: F floor cells. Region 0 is none. Arrays over cells get one more entry, which the link NONE reads.
"""

import numpy as np

from ovrl.navmesh.baking.floor import STRAIGHT, Floor, distances_from
from ovrl.navmesh.geometry import Array, kernel
from ovrl.navmesh.surface import NONE

GROWTH_PER_LEVEL = 8
LEVELS_PER_SORT = 8
"""Recast lists a level's cells before those left over, but sorts all at this interval. The order picks the seeds."""


def flood_regions(floor: Floor) -> Array:
    """[F + 1] each cell's region."""
    count = len(floor.cells)
    roomy = np.append(floor.roomy, False)
    borders_F = ((floor.links == NONE) | (roomy[floor.links] != floor.roomy[:, None])).any(1)
    sharp_F = distances_from(borders_F, floor.links)
    depths_F = np.empty_like(sharp_F)
    _blur(sharp_F, floor.links, depths_F)
    links_F4 = np.where(roomy[floor.links], floor.links, NONE).astype(np.int32)

    top = (int(sharp_F.max()) + 1) // STRAIGHT - 1
    cells = np.flatnonzero(floor.roomy)
    levels = np.minimum(depths_F[cells] // STRAIGHT, top)
    by_level = np.split(
        cells[np.argsort(levels, kind="stable")], np.cumsum(np.bincount(levels.clip(0), minlength=top + 1))
    )
    regions, ages, scratch = np.zeros(count + 1, np.int32), np.zeros(count, np.int32), np.empty((count, 3), np.int32)
    pending, next_region = cells[:0], 1
    for level in range(top, -1, -1):
        pending = np.concatenate([by_level[level], pending])
        pending = pending[regions[pending] == 0]
        if (top - level) % LEVELS_PER_SORT == 0:
            pending.sort()
        _grow(pending, links_F4, regions, ages, GROWTH_PER_LEVEL if level else count, scratch)
        next_region = _seed(pending, links_F4, depths_F, STRAIGHT * (level - 1), regions, next_region, scratch)
    _grow(pending, links_F4, regions, ages, count, scratch)
    return regions


@kernel
def _blur(sharp_F: Array, links_F4: Array, blurred_F: Array) -> None:
    """The mean over 3 x 3 cells, away from borders."""
    for cell in range(len(sharp_F)):
        own = total = sharp_F[cell]
        for direction in range(4):
            beside = links_F4[cell, direction]
            across = NONE if beside == NONE else links_F4[beside, (direction + 1) % 4]
            total += (own if beside == NONE else sharp_F[beside]) + (own if across == NONE else sharp_F[across])
        blurred_F[cell] = own if own <= STRAIGHT else (total + 5) // 9


@kernel
def _grow(pending: Array, links_F4: Array, regions: Array, ages_F: Array, rounds: int, claims: Array) -> None:
    """In each round, every pending cell joins the neighbour that is fewest steps from a seed."""
    for _ in range(rounds):
        count = 0
        for cell in pending:
            if regions[cell]:
                continue
            best = NONE
            for direction in range(4):
                beside = links_F4[cell, direction]
                if regions[beside] and (best == NONE or ages_F[beside] < ages_F[best]):
                    best = beside
            if best != NONE:
                claims[count, 0], claims[count, 1], claims[count, 2] = cell, regions[best], ages_F[best] + 1
                count += 1
        if count == 0:
            return
        for index in range(count):
            regions[claims[index, 0]], ages_F[claims[index, 0]] = claims[index, 1], claims[index, 2]


@kernel
def _seed(
    pending: Array, links_F4: Array, depths_F: Array, least_depth: int, regions: Array, region: int, stack: Array
) -> int:
    """Flood a new region from each cell that is still free, keeping off the others. Gives the next unused number."""
    for seed in pending:
        if regions[seed]:
            continue
        regions[seed], stack[0, 0], size, kept = region, seed, 1, False
        while size:
            size -= 1
            cell, touches = stack[size, 0], False
            for direction in range(4):
                beside = links_F4[cell, direction]
                if beside != NONE:
                    for near in (beside, links_F4[beside, (direction + 1) % 4]):
                        touches |= regions[near] != 0 and regions[near] != region
            if touches:
                regions[cell] = 0
                continue
            kept = True
            for direction in range(4):
                beside = links_F4[cell, direction]
                if beside != NONE and regions[beside] == 0 and depths_F[beside] >= least_depth:
                    regions[beside], stack[size, 0] = region, beside
                    size += 1
        region += kept
    return region
