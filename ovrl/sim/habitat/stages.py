"""Describing a scene to habitat-sim. Given a bare `.glb` it assumes Z is up, so every scene gets a stage config."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, write_bytes
from ovrl.scenes.configs import STAGE_SUFFIX, Placement
from ovrl.scenes.datasets import absolute
from ovrl.scenes.gltf_file import GltfFile, refusing_malformed
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import find_placement
from ovrl.scenes.semantics import has_semantics, semantic_paths
from ovrl.scenes.sources import check_source, read_source
from ovrl.sim.habitat.worker import INSTEAD

DESCRIPTOR_SUFFIXES = (".house", ".scn")  # MP3D's, Gibson's


class Stage(NamedTuple):
    config: str
    has_semantics: bool
    is_unlit: bool
    """False if habitat-sim would shade the scene by its lights, so that its colours would be lost."""


def write_stage(scene: Path, up: Up | None) -> Stage:
    """The config goes in the cache, since the dataset may be read-only."""
    check_source(scene)
    scene = absolute(scene)
    placement = find_placement(scene, up)
    if placement.scale != (1.0, 1.0, 1.0):
        cause = "is scaled by a config, which habitat-sim's navmeshes ignore"
        raise OvrlError(f"{scene} {cause}; export it in metres, or {INSTEAD}.")
    semantics = _semantic_attributes(scene, placement)
    attributes = {"render_asset": str(scene), "shader_type": "flat", "force_flat_shading": True}
    if scene.suffix == ".ply":
        attributes["render_asset_type"] = "semantic"  # the one type whose vertex colours are shown as they are
        placement = _for_ply(placement)
    text = json.dumps(attributes | asdict(placement) | semantics, ensure_ascii=False).encode()
    config = absolute(cache_folder("habitat-stages") / (xxhash.xxh3_128_hexdigest(text) + STAGE_SUFFIX))
    write_bytes(config, text)
    return Stage(str(config), bool(semantics), _is_unlit(scene))


def _for_ply(placement: Placement) -> Placement:
    """habitat-sim turns a semantic PLY from Z-up to Y-up before it applies the config."""
    up, front = ((x, z, -y) for x, y, z in (placement.up, placement.front))
    return replace(placement, up=up, front=front)


def _is_unlit(scene: Path) -> bool:
    """Flat shading is applied to a file's own materials, and not to the one that habitat-sim supplies."""
    match scene.suffix.lower():
        case ".glb" | ".gltf":
            with refusing_malformed(scene):
                return bool(GltfFile(scene).document.get("materials"))
        case ".obj":
            return b"usemtl" in read_source(scene)
    return scene.suffix == ".ply"


def _semantic_attributes(scene: Path, placement: Placement) -> dict[str, Any]:
    if has_semantics(scene):
        mesh, descriptor = semantic_paths(scene)
        with refusing_malformed(mesh):
            is_textured = bool(GltfFile(mesh).document.get("textures"))
    else:
        mesh, is_textured = scene.with_name(f"{scene.stem}_semantic.ply"), False
        descriptors = [path for path in map(scene.with_suffix, DESCRIPTOR_SUFFIXES) if path.is_file()]
        if not (mesh.is_file() and descriptors):
            return {}
        descriptor, placement = descriptors[0], _for_ply(placement)
    return {
        "semantic_asset": str(mesh),
        "semantic_descriptor_filename": str(descriptor),
        "has_semantic_textures": is_textured,
        "semantic_up": placement.up,
        "semantic_front": placement.front,
    }
