"""Describing a scene to habitat-sim. Given a bare `.glb` it assumes Z is up, so every scene gets a stage config."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import xxhash

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, write_bytes
from ovrl.scenes.configs import STAGE_SUFFIX, Placement
from ovrl.scenes.datasets import absolute
from ovrl.scenes.gltf_file import GltfFile, refusing_malformed
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import find_placement
from ovrl.scenes.sources import check_source
from ovrl.sim.habitat.labels import Annotations, find_annotations
from ovrl.sim.habitat.materials import with_default_material
from ovrl.sim.habitat.requests import Stage
from ovrl.sim.habitat.worker import INSTEAD


def write_stage(scene: Path, up: Up | None) -> Stage:
    check_source(scene)
    scene = absolute(scene)
    placement = find_placement(scene, up)
    if placement.scale != (1.0, 1.0, 1.0):
        cause = "is scaled by a config, which habitat-sim's navmeshes ignore"
        raise OvrlError(f"{scene} {cause}; export it in metres, or {INSTEAD}.")
    annotations, mended = find_annotations(scene), with_default_material(scene)
    attributes = _semantic_attributes(annotations, placement) if annotations else {}
    asset = _cached(mended, ".gltf") if mended else str(scene)
    attributes |= {"render_asset": asset, "shader_type": "flat", "force_flat_shading": True}
    if scene.suffix == ".ply":
        attributes["render_asset_type"] = "semantic"  # the one type whose vertex colours are shown as they are
        placement = _for_ply(placement)
    config = _cached(json.dumps(attributes | asdict(placement), ensure_ascii=False).encode(), STAGE_SUFFIX)
    return Stage(config, counts_from_zero=bool(annotations and annotations.counts_from_zero))


def _cached(content: bytes, suffix: str) -> str:
    """Not beside the scene, since the dataset may be read-only."""
    path = absolute(cache_folder("habitat-stages") / (xxhash.xxh3_128_hexdigest(content) + suffix))
    write_bytes(path, content)
    return str(path)


def _for_ply(placement: Placement) -> Placement:
    """habitat-sim turns a semantic PLY from Z-up to Y-up before it applies the config."""
    up, front = ((x, z, -y) for x, y, z in (placement.up, placement.front))
    return replace(placement, up=up, front=front)


def _semantic_attributes(annotations: Annotations, placement: Placement) -> dict[str, Any]:
    if annotations.mesh.suffix == ".ply":
        is_textured, placement = False, _for_ply(placement)
    else:
        with refusing_malformed(annotations.mesh):
            is_textured = bool(GltfFile(annotations.mesh).document.get("textures"))
    return {
        "semantic_asset": str(annotations.mesh),
        "semantic_descriptor_filename": str(annotations.descriptor),
        "has_semantic_textures": is_textured,
        "semantic_up": placement.up,
        "semantic_front": placement.front,
    }
