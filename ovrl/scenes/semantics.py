"""HM3D-Semantics: a second mesh painted with one exact colour per instance, and a text file naming the colours.

Shapes: T triangles.
"""

import csv
import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.datasets import scene_stem
from ovrl.scenes.mesh import Material, Mesh, Up, Wrap
from ovrl.scenes.reading import assemble, find_placement, join_corners, read_contents
from ovrl.scenes.sources import read_source
from ovrl.scenes.surfaces import Contents, Surface
from ovrl.scenes.textures import decode_textures

HEADER = "HM3D Semantic Annotations"
MAX_INSTANCE_ID = 2**31 - 1


@dataclass(frozen=True)
class Instance:
    id: int
    colour: tuple[int, int, int]
    category: str
    """Free text, as annotated."""
    region: int


def semantic_paths(scene_path: Path | str) -> tuple[Path, Path]:
    """Where the painted mesh and the text file belong."""
    scene = Path(scene_path)
    return scene.with_name(f"{scene_stem(scene)}.semantic.glb"), scene.with_name(f"{scene_stem(scene)}.semantic.txt")


def has_semantics(scene_path: Path | str) -> bool:
    return all(path.is_file() for path in semantic_paths(scene_path))


def read_instances(scene_path: Path | str) -> dict[int, Instance]:
    """The annotated instances by id. Id 0 is "unknown" and is not listed."""
    path = _existing(scene_path, semantic_paths(scene_path)[1])
    try:
        header, *lines = io.StringIO(read_source(path).decode("utf-8-sig").lstrip() or "\n", newline=None)
    except UnicodeDecodeError as error:
        raise OvrlError(f"{path} is not UTF-8 text; save it as UTF-8 or download it again.") from error
    if HEADER not in header:
        raise OvrlError(f"{path} does not start with the line {HEADER!r}; add it or download the file again.")
    instances: dict[int, Instance] = {}
    for number, line in enumerate(lines, start=2):
        if not line.strip().strip(","):
            continue
        try:
            instance = _parse_instance(line)
        except (ValueError, csv.Error) as error:
            shown = line.strip()[:80]
            raise OvrlError(
                f'Line {number} of {path} is {shown!r}; write it as id,RRGGBB,"category",region.'
            ) from error
        if instances.setdefault(instance.id, instance) != instance:
            raise OvrlError(f"Line {number} of {path} uses the id {instance.id} again; give each instance its own.")
    instances.pop(0, None)
    return instances


def _parse_instance(line: str) -> Instance:
    identifier, colour, *category, region = next(csv.reader([line.strip().rstrip(",")], skipinitialspace=True))
    if not category or not 0 <= int(identifier) <= MAX_INSTANCE_ID or not 0 <= int(colour, 16) <= 0xFFFFFF:
        raise ValueError(line)
    red, green, blue = int(colour, 16).to_bytes(3, "big")
    return Instance(int(identifier), (red, green, blue), ",".join(category).strip(), int(region))


def read_semantic_mesh(scene_path: Path | str, up: Up | None = None) -> Mesh:
    """The painted mesh, placed as its scene is. Rendering it gives exactly the colours of `read_instances`."""
    path = _existing(scene_path, semantic_paths(scene_path)[0])
    instances = read_instances(scene_path)
    contents = read_contents(path, appearance=True)
    corners_T33 = join_corners(path, contents)
    textures = decode_textures(contents.images)
    if any(texture.compressed for texture in textures):
        raise OvrlError(f"{path} has Basis textures, which blur the instances' colours; use the file as published.")
    contents.surfaces = _with_exact_colours(contents, instances)
    contents.materials = [
        Material(material.texture, wrap=(Wrap.CLAMP, Wrap.CLAMP), nearest=True, mipmaps=False)
        for material in contents.materials
    ]
    mesh = assemble(contents, corners_T33, find_placement(scene_path, up), textures)
    if not triangle_instances(mesh, instances).any():
        text = semantic_paths(scene_path)[1].name
        raise OvrlError(f"{path} shows none of the colours in {text}; take both files from the same download.")
    return mesh


def _with_exact_colours(contents: Contents, instances: dict[int, Instance]) -> list[Surface]:
    """Leave one source of colour on each surface: its texture, or else one colour a triangle."""
    painted: dict[int, NDArray[np.float32]] = {}
    for index, surface in enumerate(contents.surfaces):
        material = contents.materials[surface.material]
        if material.texture is None:
            # OpenGL gives a triangle the id of its last corner.
            colours = material.colour if surface.colours_T33 is None else surface.colours_T33[:, 2]
            painted[index] = np.broadcast_to(np.nan_to_num(colours), (len(surface.corners_T33), 3)).clip(0, 1)

    def matches(colours: dict[int, NDArray[np.float32]]) -> int:
        return sum(int(instance_ids(np.rint(part * 255), instances).astype(bool).sum()) for part in colours.values())

    # glTF colours are linear and the text file's are sRGB, but many tools write the text file's bytes as they are.
    painted = max({index: _to_srgb(colours) for index, colours in painted.items()}, painted, key=matches)
    return [
        replace(surface, colours_T33=np.repeat(painted[index][:, None], 3, axis=1) if index in painted else None)
        for index, surface in enumerate(contents.surfaces)
    ]


def _to_srgb(linear: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055).astype(np.float32)


def instance_ids(colours: NDArray[np.generic], instances: dict[int, Instance]) -> NDArray[np.int32]:
    """[..., 3] colours from 0 to 255 -> [...] ids; 0 for black and for colours that name nothing."""
    # As in habitat-sim, the highest id wins a colour that is used twice.
    table = {int.from_bytes(bytes(instances[key].colour), "big"): key for key in sorted(instances)} | {0: 0}
    known, ids = np.array(sorted(table.items()), np.int32).T
    channels = colours.astype(np.int32)
    packed = channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]
    slots = np.searchsorted(known, packed).clip(max=len(known) - 1)
    return np.where(known[slots] == packed, ids[slots], np.int32(0))


def triangle_instances(mesh: Mesh, instances: dict[int, Instance]) -> NDArray[np.int32]:
    """[T]: the instance at the centre of each triangle of a semantic mesh."""
    colours_T3 = np.zeros((len(mesh.triangles), 3), np.uint8) if mesh.colours is None else mesh.colours[:, 2].copy()
    texture_of_material = np.array(
        [-1 if material.texture is None else material.texture for material in mesh.materials]
    )
    texture_T = texture_of_material[mesh.material_ids]
    for index, texture in enumerate(mesh.textures):
        chosen = np.flatnonzero(texture_T == index)
        size = np.array([texture.width, texture.height])
        columns, rows = (mesh.uvs[chosen].mean(axis=1) * size).clip(0, size - 1).astype(np.intp).T
        colours_T3[chosen] = texture.levels[0][rows, columns, :3]
    return instance_ids(colours_T3, instances)


def _existing(scene_path: Path | str, path: Path) -> Path:
    if not path.exists():
        raise OvrlError(f"{scene_path} has no {path.name} beside it; download HM3D-Semantics, or use annotated scenes.")
    return path
