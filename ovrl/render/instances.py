"""A scene's semantic mesh, repainted so that a pixel's colour is its instance id, low byte first.

If that mesh only colours the scene's own triangles, a table of ids stands in for it and no second ray is cast.
Shapes: T triangles.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.files import content_hash
from ovrl.render import layout
from ovrl.render.resident import Resident, triangle_records
from ovrl.scenes.gltf import gltf_side_files
from ovrl.scenes.mesh import Mesh, Up
from ovrl.scenes.semantics import instance_ids, read_instances, read_semantic_mesh, semantic_paths

MAX_INSTANCE_ID = 2**24 - 1
_UNTEXTURED = -1
"""The one texel of a plain material: opaque white. A repainted texel has no alpha."""
_MIXERS = np.random.default_rng(0).integers(2**63, size=9)


class TriangleIds(Resident):
    """The instance id of each of a scene's triangles."""


def instance_key(scene_path: Path, scene_key: str) -> str:
    """The scene's key is part of it, since the scene decides how its semantic mesh is placed."""
    mesh, text = semantic_paths(scene_path)
    files = [mesh, text, *(gltf_side_files(mesh) if mesh.is_file() else [])]
    hashes = [content_hash(file) if file.is_file() else None for file in files]
    return xxhash.xxh3_128_hexdigest(repr((scene_key, hashes)).encode())


def read_instance_mesh(scene_path: Path, up: Up) -> Mesh:
    mesh, instances = read_semantic_mesh(scene_path, up), read_instances(scene_path)
    if max(instances) > MAX_INSTANCE_ID:
        text = semantic_paths(scene_path)[1]
        raise OvrlError(f"{text} uses the id {max(instances)}; number the instances up to {MAX_INSTANCE_ID:,}.")

    def repaint(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return instance_ids(colours, instances).astype("<i4")[..., None].view(np.uint8)

    textures = [replace(texture, levels=[repaint(texture.levels[0])]) for texture in mesh.textures]
    if mesh.colours is None:
        return replace(mesh, textures=textures)
    is_textured = np.array([material.texture is not None for material in mesh.materials])[mesh.material_ids]
    colours = np.where(is_textured[:, None, None], np.uint8(255), repaint(mesh.colours)[..., :3])
    return replace(mesh, textures=textures, colours=colours)


def triangle_ids(scene: NDArray[np.int32], painted: NDArray[np.int32]) -> TriangleIds | None:
    """From the words of a scene and of its repainted mesh; None if that has textures or other triangles."""
    count, colours_at = int(scene[layout.TRIANGLE_COUNT]), painted[layout.COLOURS_AT]
    materials = painted[painted[layout.MATERIALS_AT] : painted[layout.WARNINGS_AT]].reshape(-1, layout.MATERIAL_WORDS)
    first_texels = painted[materials[:, layout.TEXELS_AT].astype(np.int64) * layout.LINE_WORDS]
    if painted[layout.TRIANGLE_COUNT] != count or not colours_at or (first_texels != _UNTEXTURED).any():
        return None
    ours_T9, theirs_T9 = (triangle_records(words)[:, :9] for words in (scene, painted))
    our_order_T, their_order_T = (np.argsort(corners @ _MIXERS, kind="stable") for corners in (ours_T9, theirs_T9))
    if not np.array_equal(ours_T9[our_order_T], theirs_T9[their_order_T]):
        return None
    ids_T = np.empty(count, np.int32)
    ids_T[our_order_T] = painted[colours_at:][3 * their_order_T]
    return TriangleIds(ids_T)
