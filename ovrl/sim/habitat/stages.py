"""Describing a scene to habitat-sim. Given a bare `.glb` it assumes Z is up, so every scene gets a stage config."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from ovrl.files import cache_folder, write_bytes
from ovrl.scenes.configs import STAGE_SUFFIX
from ovrl.scenes.datasets import absolute
from ovrl.scenes.gltf_file import GltfFile, refusing_malformed
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import find_placement
from ovrl.scenes.semantics import has_semantics, semantic_paths
from ovrl.scenes.sources import check_source

DESCRIPTOR_SUFFIXES = (".house", ".scn")  # MP3D's, Gibson's


class Stage(NamedTuple):
    config: str
    has_semantics: bool


def write_stage(scene: Path, up: Up | None) -> Stage:
    """The config goes in the cache, since the dataset may be read-only."""
    check_source(scene)
    scene = absolute(scene)
    semantics = _semantic_attributes(scene)
    attributes = {"render_asset": str(scene), "shader_type": "flat", "force_flat_shading": True}
    text = json.dumps(attributes | asdict(find_placement(scene, up)) | semantics, ensure_ascii=False).encode()
    config = absolute(cache_folder("habitat-stages") / (xxhash.xxh3_128_hexdigest(text) + STAGE_SUFFIX))
    write_bytes(config, text)
    return Stage(str(config), bool(semantics))


def _semantic_attributes(scene: Path) -> dict[str, Any]:
    if has_semantics(scene):
        mesh, descriptor = semantic_paths(scene)
        with refusing_malformed(mesh):
            is_textured = bool(GltfFile(mesh).document.get("textures"))
    else:
        mesh, is_textured = scene.with_name(f"{scene.stem}_semantic.ply"), False
        descriptors = [path for path in map(scene.with_suffix, DESCRIPTOR_SUFFIXES) if path.is_file()]
        if not (mesh.is_file() and descriptors):
            return {}
        descriptor = descriptors[0]
    return {
        "semantic_asset": str(mesh),
        "semantic_descriptor_filename": str(descriptor),
        "has_semantic_textures": is_textured,
    }
