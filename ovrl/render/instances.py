"""A scene's semantic mesh, repainted so that a pixel's colour is its instance id, low byte first."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.files import content_hash
from ovrl.scenes.gltf import gltf_side_files
from ovrl.scenes.mesh import Mesh, Up
from ovrl.scenes.semantics import instance_ids, read_instances, read_semantic_mesh, semantic_paths

MAX_INSTANCE_ID = 2**24 - 1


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
