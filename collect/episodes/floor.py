"""A navmesh as a lattice of cells, on every floor: where episodes start, view points lie and scripts plan.

Shapes: C cells, N points, T triangles, K candidates; X x Z columns of L layers.
"""

from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ovrl.errors import OvrlError
from ovrl.sim.backend import Pathfinder

SPACING = 0.1
"""So that no navigable point is further from a cell than 0.071 m, which is under ObjectNav's success distance."""
REACH = 0.071
OFFSET = 0.023
"""Keeps columns off the round numbers where navmesh edges lie, and where rounding would decide."""
LAYER_GAP = 0.45
"""Surfaces closer than this in height are one surface."""
MAX_AREA, MAX_SPAN = 20_000.0, 500.0
NEIGHBOURS = ((1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2))
"""Half of 16 directions: with only 8, distances would be up to 8% long and paths would favour the axes."""


class Columns(NamedTuple):
    cells_XZL: NDArray[np.int32]
    """-1 where a column has fewer layers."""
    heights_C: NDArray[np.float32]
    corner_2: NDArray[np.float64]


@numba.njit(cache=True)
def cell_at(columns: Columns, x: float, y: float, z: float) -> int:
    """The cell that holds a point, or -1."""
    cells_XZL, heights_C, corner_2 = columns
    i, k = round((x - corner_2[0]) / SPACING), round((z - corner_2[1]) / SPACING)
    if 0 <= i < cells_XZL.shape[0] and 0 <= k < cells_XZL.shape[1]:
        for cell in cells_XZL[i, k]:
            if cell >= 0 and abs(heights_C[cell] - y) < LAYER_GAP:
                return cell
    return -1


class Floor:
    """Cells just outside the navmesh are kept too, with their points moved onto its edge."""

    def __init__(self, pathfinder: Pathfinder) -> None:
        triangles_T33 = pathfinder.triangles.astype(np.float64)
        span = np.ptp(triangles_T33.reshape(-1, 3), axis=0).max()
        if pathfinder.area > MAX_AREA or span > MAX_SPAN:
            raise OvrlError(
                f"its floor covers {pathfinder.area:,.0f} m² and spans {span:,.0f} m, over the limit of "
                f"{MAX_AREA:,.0f} m² and {MAX_SPAN:.0f} m; check that it is in metres, or cut it up."
            )
        self.pathfinder = pathfinder
        places_K2, heights_K = _one_per_layer(*_rasterise(triangles_T33))
        wanted_K3 = np.insert(places_K2 * SPACING + OFFSET, 1, heights_K, axis=1)
        points_K3 = pathfinder.snap(wanted_K3)
        shifts_K3 = np.abs(points_K3 - wanted_K3)
        kept_K = (np.hypot(shifts_K3[:, 0], shifts_K3[:, 2]) <= REACH) & (shifts_K3[:, 1] < LAYER_GAP)
        self.points_C3: NDArray[np.float32] = points_K3[kept_K]
        self.places_C2 = places_K2[kept_K] - places_K2.min(0)

        starts_column_C = np.r_[True, np.diff(self.places_C2, axis=0).any(1)]
        cells_C = np.arange(len(self.points_C3))
        layers_C = cells_C - np.maximum.accumulate(cells_C * starts_column_C)
        cells_XZL = np.full((*self.places_C2.max(0) + 1, layers_C.max() + 1), -1, np.int32)
        cells_XZL[*self.places_C2.T, layers_C] = cells_C
        self.columns = Columns(cells_XZL, self.points_C3[:, 1].copy(), places_K2.min(0) * SPACING + OFFSET)

    @cached_property
    def links(self) -> sparse.csr_array:
        """[C, C] metres between neighbouring cells, both ways."""
        padded_XZL = np.pad(self.columns.cells_XZL, ((2, 2), (2, 2), (0, 0)), constant_values=-1)
        heights_C = self.columns.heights_C
        sources, targets, lengths = [], [], []
        for offset in NEIGHBOURS:
            others_CL = padded_XZL[*(self.places_C2 + offset + 2).T]
            linked = np.nonzero((others_CL >= 0) & (np.abs(heights_C[others_CL] - heights_C[:, None]) < LAYER_GAP))
            sources.append(linked[0].astype(np.int32))
            targets.append(others_CL[linked])
            lengths.append(np.full(len(linked[0]), SPACING * np.hypot(*offset)))
        ends = np.concatenate(sources), np.concatenate(targets)
        one_way = sparse.csr_array((np.concatenate(lengths), ends), shape=(len(heights_C),) * 2)
        return one_way + one_way.T

    @cached_property
    def islands_C(self) -> NDArray[np.int32]:
        return sparse.csgraph.connected_components(self.links, directed=False)[1]


def _rasterise(triangles_T33: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The columns [K, 2] that pass within about REACH of a triangle, and its height [K] there."""
    flat_T32 = triangles_T33[..., ::2] - OFFSET
    low_T2 = np.ceil((flat_T32.min(1) - REACH) / SPACING).astype(np.int64)
    sizes_T2 = np.floor((flat_T32.max(1) + REACH) / SPACING).astype(np.int64) - low_T2 + 1
    counts_T = sizes_T2.prod(1)
    owner_K = np.repeat(np.arange(len(counts_T)), counts_T)
    rank_K = np.arange(len(owner_K)) - (counts_T.cumsum() - counts_T)[owner_K]
    places_K2 = low_T2[owner_K] + np.column_stack(np.divmod(rank_K, sizes_T2[owner_K, 1]))

    def areas(edges_K32: NDArray[np.float64], offsets_K32: NDArray[np.float64]) -> NDArray[np.float64]:
        return edges_K32[..., 0] * offsets_K32[..., 1] - edges_K32[..., 1] * offsets_K32[..., 0]

    tails_T32 = np.roll(flat_T32, -1, 1)  # edge j is opposite corner j
    edges_T32 = np.roll(flat_T32, -2, 1) - tails_T32
    winding_T1 = np.where(areas(edges_T32, flat_T32 - tails_T32)[:, :1] < 0, -1, 1)
    weights_K3 = winding_T1[owner_K] * areas(edges_T32[owner_K], places_K2[:, None] * SPACING - tails_T32[owner_K])
    near_K = (weights_K3 >= -REACH * np.linalg.norm(edges_T32, axis=2)[owner_K]).all(1)
    weights_K3 = weights_K3[near_K].clip(1e-12)
    return places_K2[near_K], np.average(triangles_T33[owner_K[near_K], :, 1], axis=1, weights=weights_K3)


def _one_per_layer(
    places_K2: NDArray[np.int64], heights_K: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    order_K = np.lexsort((heights_K, places_K2[:, 1], places_K2[:, 0]))
    places_K2, heights_K = places_K2[order_K], heights_K[order_K]
    first_K = np.r_[True, np.diff(places_K2, axis=0).any(1) | (np.diff(heights_K) >= LAYER_GAP)]
    return places_K2[first_K], heights_K[first_K]
