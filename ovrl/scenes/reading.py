"""From a scene file to a `Mesh` in Habitat's world frame.

Shapes: T triangles.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.files import content_hash
from ovrl.scenes.configs import STAGE_SUFFIX, Placement, StageSettings, stage_settings
from ovrl.scenes.datasets import MESH_SUFFIXES, scene_stem
from ovrl.scenes.gltf import gltf_side_files, read_gltf
from ovrl.scenes.mesh import Mesh, Texture, Up
from ovrl.scenes.obj import obj_side_files, read_obj
from ovrl.scenes.ply import ply_side_files, read_ply
from ovrl.scenes.sources import check_source
from ovrl.scenes.surfaces import Contents, Surface
from ovrl.scenes.textures import decode_textures
from ovrl.scenes.upright import infer_up, is_habitat_download, navmesh_box

READER_VERSION = 1
"""Part of every scene key: raise it when the same files would give another Mesh."""

MAX_LONGEST_SIDE = 1000.0
MAX_SHORTEST_SIDE = 90.0
MAX_COORDINATE = 20_000.0

log = logging.getLogger(__name__)


def read_mesh(path: Path | str, up: Up | None = None, textures: bool = True) -> Mesh:
    """Read a glTF, OBJ or PLY scene. With `textures=False` only the geometry is read, and every surface is white."""
    path = Path(path)
    contents = read_contents(path, appearance=textures)
    corners_T33 = join_corners(path, contents)
    placement = _place(path, up, corners_T33)
    decoded = decode_textures(contents.images)
    if textures:
        contents.warnings += _appearance_warnings(path, contents, decoded)
    for warning in contents.warnings:
        log.warning(warning)
    return assemble(contents, corners_T33, placement, decoded)


def find_placement(path: Path | str, up: Up | None = None) -> Placement:
    """How `read_mesh` turns and scales this scene. The mesh is read only if the answer depends on it."""
    scene = Path(path)
    settings = stage_settings(scene)
    return _stated_placement(settings, up) or _place(scene, up, join_corners(scene, read_contents(scene, False)))


def scene_key(path: Path | str, up: Up | None = None) -> str:
    """A hash of everything that decides the Mesh. Copying or moving a scene with its side files keeps it."""
    path = Path(path)
    side_files = _reader(path)[1](path)
    settings = stage_settings(path)
    placement = _stated_placement(settings, up) or (navmesh_box(path), is_habitat_download(path))
    hashes = [content_hash(file) if file.is_file() else None for file in (path, *side_files)]
    return xxhash.xxh3_128_hexdigest(repr((READER_VERSION, hashes, placement, settings.scale)).encode())


def check_scene(path: Path) -> None:
    """Find in milliseconds what a failed download leaves: stand-ins, a truncated .glb, missing side files."""
    for file in _reader(path)[1](path):
        if not file.exists():
            raise OvrlError(f"{path} needs {file}, which is missing; put it there.")
        check_source(file)
    stage_settings(path)


def read_contents(path: Path, appearance: bool) -> Contents:
    with np.errstate(all="ignore"):  # whatever overflows is refused by name later
        return _reader(path)[0](path, appearance)


def _reader(path: Path) -> tuple[Callable[[Path, bool], Contents], Callable[[Path], list[Path]]]:
    check_source(path)
    match path.suffix.lower():
        case ".glb" | ".gltf":
            return read_gltf, gltf_side_files
        case ".obj":
            return read_obj, obj_side_files
        case ".ply":
            return read_ply, ply_side_files
    raise OvrlError(f"{path} is not a scene format that ovrl reads; unpack it or export {', '.join(MESH_SUFFIXES)}.")


def join_corners(path: Path, contents: Contents) -> NDArray[np.float32]:
    if not any(len(surface.corners_T33) for surface in contents.surfaces):
        raise OvrlError(f"{path} holds no triangles; export the scan as a mesh, not as points.")
    corners_T33 = np.concatenate([surface.corners_T33 for surface in contents.surfaces])
    if not np.isfinite(corners_T33).all():
        raise OvrlError(f"{path} has vertices that are not finite numbers; clean the mesh and export it again.")
    return corners_T33


def _stated_placement(settings: StageSettings, up: Up | None) -> Placement | None:
    if up not in (None, "y", "z"):
        raise OvrlError(f"The up axis is {up!r}; pass --up y or --up z.")
    if up is None or (settings.placement and settings.placement.axis == up):
        return settings.placement
    return Placement.along(up, settings.scale or (1.0, 1.0, 1.0))


def _place(path: Path, up: Up | None, corners_T33: NDArray[np.float32]) -> Placement:
    settings = stage_settings(path)
    scale = settings.scale or (1.0, 1.0, 1.0)
    if settings.scale is None:
        _check_metres(path, corners_T33)
    elif scale != (1.0, 1.0, 1.0):
        corners_T33 = corners_T33 * np.float32(np.cbrt(np.prod(scale)))
    if max(corners_T33.max(), -corners_T33.min()) > MAX_COORDINATE:
        reach = f"over {MAX_COORDINATE / 1000:.0f} km from its origin, where single precision is too coarse"
        raise OvrlError(f"{path} reaches {reach}; export it in metres and local coordinates.")
    return _stated_placement(settings, up) or Placement.along(infer_up(path, corners_T33), scale)


def _check_metres(path: Path, corners_T33: NDArray[np.float32]) -> None:
    # Quantiles, since a scan may have stray vertices seen through a window.
    sample = corners_T33[:: max(1, len(corners_T33) // 2000)].reshape(-1, 3).astype(np.float64)
    low, high = np.quantile(sample, [0.01, 0.99], axis=0)
    sides = high - low
    if sides.max() > MAX_LONGEST_SIDE or sides.min() > MAX_SHORTEST_SIDE:
        unit, factor = ("millimetres", 0.001) if sides.min() > 1500 or sides.max() > 4000 else ("centimetres", 0.01)
        size = " x ".join(f"{side:,.0f}" for side in sides)
        fix = f'write {{"scale": {[factor] * 3}}} in {scene_stem(path)}{STAGE_SUFFIX} beside it'
        raise OvrlError(f"{path} measures {size}, so it seems to be in {unit}; export it in metres, or {fix}.")


def _appearance_warnings(path: Path, contents: Contents, textures: list[Texture]) -> list[str]:
    is_blank = [not texture.compressed and not texture.levels[0][::7, ::7, :3].any() for texture in textures]
    unmapped = black = plain = total = 0
    for surface in contents.surfaces:
        material, count = contents.materials[surface.material], len(surface.corners_T33)
        total += count
        unmapped += count * (material.texture is not None and surface.uvs_T32 is None)
        plain += count * (material.texture is None and surface.colours_T33 is None)
        black += count * (
            max(material.colour) < 0.01
            or (material.texture is not None and is_blank[material.texture])
            or (surface.colours_T33 is not None and not surface.colours_T33.any())
        )
    warnings = []
    if unmapped:
        warnings.append(f"{path}: {unmapped:,} textured triangles have no UVs, so they show one flat colour.")
    if black > total / 2:
        warnings.append(f"{path}: {black / total:.0%} of the triangles are black; check the export's materials.")
    if plain == total:
        warnings.append(f"{path} has no textures or vertex colours, so its frames show only flat colours.")
    return warnings


def assemble(
    contents: Contents, corners_T33: NDArray[np.float32], placement: Placement, textures: list[Texture]
) -> Mesh:
    surfaces = contents.surfaces
    matrix_33 = placement.matrix
    if not np.array_equal(matrix_33, np.eye(3)):
        corners_T33 = (corners_T33.reshape(-1, 3) @ matrix_33.T).reshape(-1, 3, 3)
    uvs_T32 = np.concatenate([_uvs(surface) for surface in surfaces])
    if not np.isfinite(uvs_T32).all():
        uvs_T32 = np.nan_to_num(uvs_T32, nan=0, posinf=0, neginf=0)  # exporters leave NaN on faces without area
    is_coloured = any(surface.colours_T33 is not None for surface in surfaces)
    material_ids = np.array([surface.material for surface in surfaces], np.int32)
    return Mesh(
        triangles=corners_T33,
        uvs=uvs_T32,
        colours=np.concatenate([_colour_bytes(surface) for surface in surfaces]) if is_coloured else None,
        material_ids=np.repeat(material_ids, [len(surface.corners_T33) for surface in surfaces]),
        materials=contents.materials,
        textures=textures,
        up=placement.axis,
        warnings=tuple(contents.warnings),
    )


def _uvs(surface: Surface) -> NDArray[np.float32]:
    return np.zeros((len(surface.corners_T33), 3, 2), np.float32) if surface.uvs_T32 is None else surface.uvs_T32


def _colour_bytes(surface: Surface) -> NDArray[np.uint8]:
    if surface.colours_T33 is None:
        return np.full(surface.corners_T33.shape, 255, np.uint8)
    return np.asarray(np.rint(np.nan_to_num(surface.colours_T33).clip(0, 1) * 255), np.uint8)
