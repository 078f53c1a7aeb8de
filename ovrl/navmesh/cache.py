"""Finding a scene's navmesh: the file beside it, or one baked once and kept in the cache."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, content_hash, write_bytes
from ovrl.navmesh.baking.bake import bake_tile
from ovrl.navmesh.detour import Settings, Tile, read_tile
from ovrl.navmesh.geometry import Array
from ovrl.navmesh.mesh import NavMesh
from ovrl.navmesh.surface import bounding_box
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import read_mesh, scene_key
from ovrl.sim.backend import Body

BAKER_VERSION = 2
"""Raise it when the baker's output changes, so that cached navmeshes are not reused."""
SAME_BOX_METRES = 0.05
SAMPLES, SAMPLE_METRES, LEAST_SHARE_ON_FLOOR = 1000, 0.25, 0.95


def navmesh_for(scene_path: Path | str, body: Body, up: Up | None = None) -> NavMesh:
    """The file beside the scene if it is for this body; otherwise a bake, which is cached by the scene's content."""
    scene_path = Path(scene_path)
    shipped = shipped_navmesh(scene_path, body, up)
    return NavMesh.load(shipped) if shipped else _baked(scene_path, body, up)


def shipped_navmesh(scene_path: Path, body: Body, up: Up | None = None) -> Path | None:
    """The `.navmesh` beside the scene, if there is one for this body. One made for another scene is refused."""
    path = scene_path.with_suffix(".navmesh")
    if not (path.exists() or path.is_symlink()):
        return None
    tile = read_tile(path)
    sizes = (tile.settings.height, body.height), (tile.settings.radius, body.radius)
    if not all(math.isclose(stored, wanted, abs_tol=1e-5) for stored, wanted in sizes):
        return None
    checked = cache_folder("navmeshes") / f"{scene_key(scene_path, up)}-{content_hash(path)}.checked"
    if not checked.exists():
        triangles_T33 = read_mesh(scene_path, up, textures=False).triangles
        if not (_has_box_of(tile, triangles_T33) or _lies_on(NavMesh.load(path), _baked(scene_path, body, up))):
            raise OvrlError(
                f"{path} does not lie on the floor of {scene_path.name}: it is of another scene or up axis; "
                "check --up, or remove it to have one baked."
            )
        write_bytes(checked, b"")
    return path


def _has_box_of(tile: Tile, triangles_T33: Array) -> bool:
    """A navmesh records the box of the mesh that it was baked from, though not its true top."""
    box = bounding_box(triangles_T33)
    box[1, 1] = tile.bounds[1, 1]
    return bool(np.abs(box - tile.bounds).max() <= SAME_BOX_METRES)


def _lies_on(navmesh: NavMesh, reference: NavMesh) -> bool:
    """For a scene that was cropped or remeshed after its navmesh was baked."""
    points = navmesh.random_points(SAMPLES, np.random.default_rng(0))
    x, y, z = (reference.snap(points) - points).T
    return bool(np.mean((np.hypot(x, z) <= SAMPLE_METRES) & (np.abs(y) <= 2 * SAMPLE_METRES)) >= LEAST_SHARE_ON_FLOOR)


def _baked(scene_path: Path, body: Body, up: Up | None) -> NavMesh:
    name = f"{scene_key(scene_path, up)}-{body.height:g}-{body.radius:g}-v{BAKER_VERSION}.navmesh"
    cached = cache_folder("navmeshes") / name
    with suppress(OvrlError):  # absent, or damaged
        return NavMesh.load(cached)
    settings = Settings(height=body.height, radius=body.radius)
    navmesh = NavMesh(bake_tile(read_mesh(scene_path, up, textures=False), settings, str(scene_path)))
    navmesh.save(cached)
    return navmesh
