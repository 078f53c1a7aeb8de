"""Maps of a navmesh seen from above: +X is right and +Z is down."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from ovrl.sim.backend import Pathfinder

MARGIN_METRES = 0.4
FLOOR_REACH_METRES = 1.0
"""A map shows the surface this far above and below its floor."""
MIN_FLOOR_SHARE = 0.05
BACKGROUND, SURFACE = (52, 56, 64), (226, 226, 220)


def floor_heights(pathfinder: Pathfinder) -> list[float]:
    """The heights, lowest first, at which much of the navigable area lies."""
    triangles_T33 = pathfinder.triangles
    edges_T23 = triangles_T33[:, 1:] - triangles_T33[:, :1]
    areas_T = np.abs(np.cross(edges_T23[:, 0], edges_T23[:, 1])[:, 1])
    heights_T = np.round(triangles_T33[..., 1].mean(1), 1)
    levels, level_T = np.unique(heights_T, return_inverse=True)
    level_areas = np.bincount(level_T, areas_T)
    floors: list[float] = []
    while level_areas.max() > 0:
        peak = levels[level_areas.argmax()]
        near = np.abs(levels - peak) <= 1.5 * FLOOR_REACH_METRES
        if not floors or level_areas[near].sum() >= MIN_FLOOR_SHARE * areas_T.sum():
            floors.append(float(peak))
        level_areas[near] = 0
    return sorted(floors)


class TopDownMap:
    """One floor, `size` pixels along its longer side. Every floor of a scene has the same frame."""

    def __init__(self, pathfinder: Pathfinder, height: float, size: int = 256) -> None:
        triangles_T33 = pathfinder.triangles
        self.height = height
        self._corner = triangles_T33[..., ::2].min((0, 1)) - MARGIN_METRES
        extent = triangles_T33[..., ::2].max((0, 1)) + MARGIN_METRES - self._corner
        self.pixels_per_metre = size / extent.max()
        width, depth = np.round(extent * self.pixels_per_metre).astype(int)
        self.image = Image.new("RGB", (int(width), int(depth)), BACKGROUND)
        draw = ImageDraw.Draw(self.image)
        for triangle_33 in triangles_T33[np.abs(triangles_T33[..., 1] - height).min(1) <= FLOOR_REACH_METRES]:
            draw.polygon(self.pixels(triangle_33), fill=SURFACE)

    def pixels(self, points_N3: ArrayLike) -> list[tuple[float, float]]:
        pixels_N2 = (np.reshape(points_N3, (-1, 3))[:, ::2] - self._corner) * self.pixels_per_metre
        return [(x, y) for x, y in pixels_N2.tolist()]

    def draw_path(self, points_N3: ArrayLike, colour: str, width: int = 2, on: Image.Image | None = None) -> None:
        """Draw on the map itself, or `on` a copy of its image."""
        ImageDraw.Draw(on or self.image).line(self.pixels(points_N3), fill=colour, width=width, joint="curve")

    def draw_points(self, points_N3: ArrayLike, colour: str, radius: float = 3, on: Image.Image | None = None) -> None:
        draw = ImageDraw.Draw(on or self.image)
        for centre in self.pixels(points_N3):
            draw.circle(centre, radius, fill=colour)


def nearest_floor(maps: Sequence[TopDownMap], height: float) -> TopDownMap:
    return min(maps, key=lambda floor: abs(floor.height - height))
