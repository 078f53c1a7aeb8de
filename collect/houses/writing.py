"""A house as the four files of an HM3D scene, and the config by which habitat-sim finds them.

Shapes: V vertices, I instances.
"""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.files import write_bytes, write_json
from ovrl.navmesh.mesh import NavMesh
from ovrl.scenes.datasets import HOUSES_CONFIG
from ovrl.sim.backend import IMAGENAV_BODY

from .glb import Primitive, encode_glb
from .house import House, Surfaces, build_surfaces, design_house
from .splits import GENERATOR_VERSION, house_id
from .textures import paint_texture

GENERATOR = f"ovrl houses, version {GENERATOR_VERSION}"


def write_house(folder: Path, seed: int, rooms: int | None = None) -> Path:
    """Write one house into `folder`, and return its scene file. That comes last, so it marks a whole house."""
    house = design_house(seed, rooms)
    surfaces = build_surfaces(house)
    scene = folder / f"{house_id(seed, rooms)}.glb"
    triangles = surfaces.positions_V3[surfaces.faces_F3].astype(np.float32)
    NavMesh.bake(triangles, IMAGENAV_BODY.height, IMAGENAV_BODY.radius).save(scene.with_suffix(".navmesh"))
    colours_I3 = _instance_colours(len(house.items))
    write_bytes(scene.with_suffix(".semantic.txt"), _semantic_text(house, colours_I3).encode())
    write_bytes(scene.with_suffix(".semantic.glb"), _semantic_glb(surfaces, colours_I3))
    write_bytes(scene, _scene_glb(surfaces, seed))
    return scene


def write_dataset_config(root: Path, splits: list[str]) -> None:
    scene = "%%CONFIG_NAME_AS_ASSET_FILENAME%%"
    stages = {
        # Eleven characters, or the pattern would take the semantic meshes for scenes.
        "paths": {".glb": [f"{split}/*/{'?' * 11}.glb" for split in splits]},
        "default_attributes": {
            "shader_type": "flat",
            "up": [0, 0, 1],
            "front": [0, 1, 0],
            "origin": [0, 0, 0],
            "semantic_descriptor_filename": f"{scene}.semantic.txt",
            "semantic_asset": f"{scene}.semantic.glb",
            "has_semantic_textures": False,
        },
    }
    lighting = {"default_attributes": {"default_lighting": "no_lights"}}
    write_json(root / HOUSES_CONFIG, {"generator": GENERATOR, "stages": stages, "scene_instances": lighting})


def _z_up(surfaces: Surfaces) -> NDArray[np.float32]:
    x, y, z = surfaces.positions_V3.T
    return np.stack([x, -z, y], axis=1).astype(np.float32)


def _rgba(colours: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """With alpha, since glTF wants each vertex's colour to fill whole words."""
    return np.round(np.pad(colours, ((0, 0), (0, 1)), constant_values=1) * np.iinfo(dtype).max).astype(dtype)


def _scene_glb(surfaces: Surfaces, seed: int) -> bytes:
    attributes = {
        "POSITION": _z_up(surfaces),
        "TEXCOORD_0": surfaces.uvs_V2.astype(np.float32),
        "COLOR_0": _rgba(surfaces.colours_V3, np.uint8),
    }
    names, texture_ids = np.unique(surfaces.textures_F, return_inverse=True)
    primitives = []
    for index, name in enumerate(names.tolist()):
        paint_texture(name, seed).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        primitives.append(Primitive(attributes, surfaces.faces_F3[texture_ids == index], jpeg.getvalue()))
    return encode_glb(primitives, GENERATOR)


def _instance_colours(count: int) -> NDArray[np.int64]:
    """Distinct and never black: an odd multiplier permutes the 24-bit numbers."""
    codes = np.arange(1, count + 1) * 0x9E3779
    return codes[:, None] >> np.array([16, 8, 0]) & 0xFF


def _semantic_text(house: House, colours_I3: NDArray[np.int64]) -> str:
    lines = [
        f'{number},{bytes(colour).hex().upper()},"{item.placed.piece.category}",{item.room}'
        for number, (item, colour) in enumerate(zip(house.items, colours_I3.tolist(), strict=True), 1)
    ]
    return "\n".join(["HM3D Semantic Annotations", *lines, ""])


def _semantic_glb(surfaces: Surfaces, colours_I3: NDArray[np.int64]) -> bytes:
    # habitat-sim takes these colours as linear, and encodes them as sRGB before it looks them up.
    encoded = colours_I3 / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    attributes = {"POSITION": _z_up(surfaces), "COLOR_0": _rgba(linear, np.uint16)[surfaces.instances_V - 1]}
    return encode_glb([Primitive(attributes, surfaces.faces_F3)], GENERATOR)
