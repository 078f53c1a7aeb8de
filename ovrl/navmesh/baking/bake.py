"""The baker's stages in order, with the checks on its input.

Shapes: T triangles, V vertices, P polygons.
"""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh import detour
from ovrl.navmesh.baking.borders import trace_borders
from ovrl.navmesh.baking.floor import find_floor
from ovrl.navmesh.baking.heights import Detail, fit_heights
from ovrl.navmesh.baking.outlines import draw_outlines
from ovrl.navmesh.baking.polygons import PolygonMesh, build_polygons
from ovrl.navmesh.baking.regions import tidy_regions
from ovrl.navmesh.baking.voxels import Grid, voxelise
from ovrl.navmesh.baking.watershed import flood_regions
from ovrl.navmesh.detour import Settings, Tile
from ovrl.navmesh.geometry import Array
from ovrl.navmesh.surface import bounding_box, normals, polygon_areas
from ovrl.navmesh.tree import build_tree, order_leaves

MAX_WIDTH_METRES, MAX_HEIGHT_METRES = 300.0, 100.0
MAX_SURFACE_SQUARE_METRES = 50_000.0
"""Of all triangles, seen from above. With the sizes above, it bounds the time and memory of a bake."""
MAX_BODY_METRES = 5.0


class HasTriangles(Protocol):
    @property
    def triangles(self) -> NDArray[np.float32]: ...


def bake_tile(scene: HasTriangles | ArrayLike, settings: Settings, name: str) -> Tile:
    """`name` stands for the scene in errors."""
    triangles_T33 = np.array(getattr(scene, "triangles", scene), np.float32, order="C")
    if getattr(scene, "up", None) == "z":
        _round_as_habitat_turns(triangles_T33)
    bounds = _checked_bounds(triangles_T33, settings, name)
    size, height = np.float32(settings.cell_size), np.float32(settings.cell_height)
    extent = bounds[1] - bounds[0]
    width, depth = (extent[::2] / size + np.float32(0.5)).astype(np.int64).tolist()
    body = np.array([settings.height, settings.radius, settings.climb], np.float32) / (height, size, height)
    height_cells, radius_cells, climb_cells = math.ceil(body[0]), math.ceil(body[1]), math.floor(body[2])
    grid = Grid(tuple(bounds[0]), extent[1], size, height, width, depth, climb_cells)

    normals_T3 = normals(triangles_T33)
    if np.abs(normals_T3[:, 1]).sum() / 2 > MAX_SURFACE_SQUARE_METRES:
        raise OvrlError(
            f"{name} has over {MAX_SURFACE_SQUARE_METRES:,.0f} m² of surface; crop it to the part to walk in."
        )
    with np.errstate(divide="ignore", invalid="ignore"):  # a triangle with no area is not walkable
        upness_T = normals_T3[:, 1] * (1 / np.linalg.norm(normals_T3, axis=1))
    walkable_T = upness_T > np.float32(math.cos(math.radians(settings.slope_degrees)))
    if not (width and depth and walkable_T.any()):
        raise _no_floor(name, extent, settings)
    floor = find_floor(voxelise(triangles_T33, walkable_T, grid), grid, height_cells, radius_cells)
    if not floor.roomy.any():
        raise _no_floor(name, extent, settings)

    smallest_island, merge_below = int(settings.island_side_cells**2), int(settings.merge_side_cells**2)
    regions = tidy_regions(floor, flood_regions(floor), smallest_island, merge_below)
    borders = trace_borders(floor, regions)
    mesh = build_polygons(draw_outlines(borders, settings.wall_error_cells, int(settings.longest_wall / size)))
    if not mesh.polygons:
        raise _no_floor(name, extent, settings)
    if len(mesh.polygons) > detour.MAX_POLYGONS or len(mesh.vertices) > detour.MAX_VERTICES:
        raise OvrlError(f"{name} needs {len(mesh.polygons):,} polygons, more than a navmesh holds; crop the scene.")

    cells_V3 = np.array(mesh.vertices)
    spacing, error = size * settings.sample_spacing_cells, height * settings.height_error_cells
    details = [
        fit_heights(floor, regions, grid, cells_V3[polygon], region, spacing, error)
        for polygon, region in zip(mesh.polygons, mesh.regions, strict=True)
    ]
    bounds[1, 1] += height_cells * height
    return _assemble(mesh, details, grid, bounds, settings)


def _round_as_habitat_turns(triangles_T33: Array) -> None:
    """habitat-sim stands a Z-up scene upright with a float32 quaternion, which is a last bit off a quarter turn."""
    y, z, error = triangles_T33[..., 1], triangles_T33[..., 2], np.float32(2**-23)
    y[:], z[:] = (1 + error) * y + error * z, (1 + error) * z - error * y


def _checked_bounds(triangles_T33: Array, settings: Settings, name: str) -> Array:
    for field in ("height", "radius"):
        if not 0.001 <= (value := getattr(settings, field)) <= MAX_BODY_METRES:
            raise OvrlError(f"The body's {field} is {value}; give it in metres, from 0.001 to {MAX_BODY_METRES:g}.")
    if triangles_T33.shape[1:] != (3, 3) or not len(triangles_T33):
        raise OvrlError(f"{name} has triangles of shape {triangles_T33.shape}; give at least one, as [T, 3, 3].")
    bounds = bounding_box(triangles_T33)
    if not np.isfinite(bounds).all():
        raise OvrlError(f"{name} has vertices that are NaN or infinite; remove them and export it again.")
    extent = bounds[1].astype(np.float64) - bounds[0]
    if max(extent[::2]) > MAX_WIDTH_METRES or extent[1] > MAX_HEIGHT_METRES:
        raise OvrlError(
            f"{name} measures {_size(extent)}, past the limit of {MAX_WIDTH_METRES:g} m across and "
            f"{MAX_HEIGHT_METRES:g} m high; export it in metres if it is in millimetres or centimetres, or crop it."
        )
    if np.abs(bounds).max() > detour.MAX_COORDINATE / 10:
        raise OvrlError(f"{name} lies {np.abs(bounds).max():,.0f} m from the origin, too far for float32; centre it.")
    return bounds


def _size(extent: Array) -> str:
    return "{0:.4g} x {2:.4g} m and {1:.4g} m high".format(*extent)


def _no_floor(name: str, extent: Array, settings: Settings) -> OvrlError:
    return OvrlError(
        f"{name} ({_size(extent)}) has no square metre of floor for a body {settings.height:g} m high of radius "
        f"{settings.radius:g} m; check its up axis (--up), that it is in metres, and that its floor faces up."
    )


def _assemble(mesh: PolygonMesh, details: list[Detail], grid: Grid, bounds: Array, settings: Settings) -> Tile:
    polygons = np.zeros(len(mesh.polygons), detour.POLYGON)
    padding = [0] * detour.MAX_CORNERS
    polygons["vertices"] = [(polygon + padding)[: len(padding)] for polygon in mesh.polygons]
    polygons["neighbours"] = [([other + 1 for other in others] + padding)[: len(padding)] for others in mesh.neighbours]
    polygons["count"] = [len(polygon) for polygon in mesh.polygons]

    shares = np.zeros(len(details), detour.DETAIL)
    shares["vertices"] = [len(detail.extra_vertices) for detail in details]
    shares["triangles"] = [len(detail.triangles) for detail in details]
    shares["first_vertex"] = np.cumsum(shares["vertices"]) - shares["vertices"]
    shares["first_triangle"] = np.cumsum(shares["triangles"]) - shares["triangles"]
    triangles = np.zeros(shares["triangles"].sum(), detour.DETAIL_TRIANGLE)
    triangles["corners"] = [triangle for detail in details for triangle in detail.triangles]
    triangles["outer_edges"] = [flags for detail in details for flags in detail.outer_edges]

    # Recast lifts detail vertices by one cell, and Detour takes its boxes from lifted corners.
    origin, lifted = bounds[0], bounds[0] + np.array([0, grid.cell_height, 0], np.float32)
    offsets_V3 = grid.metres(np.array(mesh.vertices))
    groups = [np.concatenate([offsets_V3[p], d.extra_vertices]) for p, d in zip(mesh.polygons, details, strict=True)]
    boxes_P23 = np.array([(points.min(0), points.max(0)) for points in groups]) + lifted
    boxes_P23 = ((boxes_P23 - origin) * (1 / grid.cell_size)).astype(np.int64)
    tree = build_tree(boxes_P23, order_leaves(boxes_P23), detour.TREE_NODE)

    extra_vertices = np.concatenate([detail.extra_vertices for detail in details]) + lifted
    tile = Tile(settings, bounds, origin + offsets_V3, polygons, shares, extra_vertices, triangles, tree)
    polygons["flags"] = np.where(polygon_areas(tile) > 0, detour.WALKABLE, detour.DISABLED)
    return tile
