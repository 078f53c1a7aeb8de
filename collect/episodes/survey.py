"""Spots half a metre apart, by which a searcher remembers what it has seen and chooses where to go.

Shapes: C cells, P spots, N searchers, H x W pixels.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ovrl.sim.backend import OBJECTNAV_BODY, OBJECTNAV_CAMERA, Camera

from .floor import SPACING
from .places import Places
from .steering import Steering

HALF_VIEW = math.tan(math.radians(OBJECTNAV_CAMERA.hfov / 2)) * OBJECTNAV_CAMERA.height / OBJECTNAV_CAMERA.width
"""The tangent of half the angle that is left of ObjectNav's frame once the agent has cropped it square."""
CAMERA = Camera(width=20, height=20, hfov=math.degrees(2 * math.atan(HALF_VIEW)))
SPOT_CELLS = 5
SIGHT_METRES = 4.0
"""Small objects cannot be made out from further away, so a spot counts as seen only within this range."""
MARKER_HEIGHT = 0.7
NEAR_METRES = 1.3
CACHED_FIELD_BYTES = 200e6


class Survey:
    def __init__(self, places: Places) -> None:
        floor = places.floor
        self.steering = Steering(floor)
        # In each block of the lattice, the cell with the most room; among equals, that nearest the block's middle.
        blocks_C2, within_C2 = np.divmod(floor.places_C2, SPOT_CELLS)
        levels_C = np.round(floor.points_C3[:, 1] - np.median(floor.points_C3[:, 1]))
        merit_C = self.steering.clearance_C - 1e-3 * np.abs(within_C2 - SPOT_CELLS // 2).sum(1)
        ranked = np.argsort(-merit_C, kind="stable")
        ranked = ranked[places.inside_C[ranked]]
        _, firsts_P = np.unique(np.column_stack([blocks_C2, levels_C])[ranked], axis=0, return_index=True)
        self._cells_P = np.sort(ranked[firsts_P])
        self.points_P3 = floor.points_C3[self._cells_P]
        self.clearance_P = self.steering.clearance_C[self._cells_P]

        count = len(self._cells_P)
        nearest_C = sparse.csgraph.dijkstra(floor.links, True, self._cells_P, True, min_only=True)[2]
        spot_C = np.searchsorted(self._cells_P, nearest_C)
        self.areas_P = np.bincount(spot_C[nearest_C >= 0], minlength=count) * SPACING**2
        sources, targets = (spot_C[ends] for ends in floor.links.tocoo().coords)
        firsts, seconds = np.divmod(np.unique((sources * count + targets)[sources != targets]), count)
        lengths = np.linalg.norm(self.points_P3[firsts] - self.points_P3[seconds], axis=1).astype(np.float64)
        self._links = sparse.csr_array((lengths, (firsts.astype(np.int32), seconds.astype(np.int32))), (count, count))
        chunks = np.array_split(np.arange(count), 1 + count // 256)
        rows = (sparse.csgraph.dijkstra(self._links, indices=chunk, limit=NEAR_METRES) < np.inf for chunk in chunks)
        self.near_PP = sparse.vstack([sparse.csr_array(each, dtype=np.float64) for each in rows], format="csr")

        cached = lru_cache(int(CACHED_FIELD_BYTES / (4 * len(floor.points_C3))))
        self.field_to = cached(lambda spot: self.steering.field([self._cells_P[spot]]))
        self.walks_from = cached(lambda spot: sparse.csgraph.dijkstra(self._links, indices=spot))

    def look(
        self, positions_N3: NDArray[np.float32], yaws_N: NDArray[np.floating], depth_NHW: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """[N, P] how far each spot is, and where it shows across the frame: -1 to 1, or NaN if it is not in sight."""
        offsets_NP3 = self.points_P3 - positions_N3[:, None]
        east_NP, up_NP, south_NP = offsets_NP3.transpose(2, 0, 1)
        distances_NP = np.sqrt(east_NP**2 + up_NP**2 + south_NP**2)
        sin_N1, cos_N1 = np.sin(yaws_N, dtype=np.float32)[:, None], np.cos(yaws_N, dtype=np.float32)[:, None]
        ahead_NP, right_NP = -east_NP * sin_N1 - south_NP * cos_N1, east_NP * cos_N1 - south_NP * sin_N1
        down_NP = OBJECTNAV_BODY.eye_height - MARKER_HEIGHT - up_NP
        framed = np.nonzero(
            (np.maximum(abs(right_NP), abs(down_NP)) < HALF_VIEW * ahead_NP) & (ahead_NP < SIGHT_METRES)
        )
        across, down = (each[framed] / (HALF_VIEW * ahead_NP[framed]) for each in (right_NP, down_NP))
        rows, columns = (
            ((each + 1) * CAMERA.width / 2).astype(int).clip(0, CAMERA.width - 1) for each in (down, across)
        )
        depths = depth_NHW[framed[0], rows, columns]
        across_NP = np.full_like(distances_NP, np.nan)
        across_NP[framed] = np.where((depths == 0) | (depths > ahead_NP[framed]), across, np.nan)
        return distances_NP, across_NP
