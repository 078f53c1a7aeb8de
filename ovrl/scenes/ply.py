"""PLY scans, with vertex colours, face colours, or textures named as MeshLab names them.

Shapes: V vertices, F polygons, K corners of each, T triangles.
"""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Material
from ovrl.scenes.sources import check_triangle_count, read_side_file, read_source, side_file
from ovrl.scenes.surfaces import Contents, EncodedImage, Surface, at_corners, from_bottom_left

MAX_HEADER_BYTES = 1 << 20
UV_NAMES = (("texture_u", "texture_v"), ("u", "v"), ("s", "t"))
COLOUR_NAMES = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))

Columns = dict[str, NDArray[Any]]


def ply_side_files(path: Path) -> list[Path]:
    with path.open("rb") as file:
        header = _header(path, file.read(MAX_HEADER_BYTES))
    return [side_file(path, name) for name in _texture_names(header)]


def read_ply(path: Path, appearance: bool) -> Contents:
    data = read_source(path)
    header = _header(path, data)
    counts = {name: int(count) for name, count in re.findall(r"(?m)^element\s+(\w+)\s+(\d+)", header)}
    if not counts.get("face"):
        raise OvrlError(f"{path} holds no triangles; export the scan as a mesh, not as points.")
    check_triangle_count(path, counts["face"])
    try:
        if 3 * sum(counts.values()) > len(data):
            raise ValueError(f"{len(data):,} bytes cannot hold {sum(counts.values()):,} elements")
        vertices, faces = _read_elements(data, counts)
        return _contents(path, vertices, faces, _texture_names(header) if appearance else [], appearance)
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError, UnboundLocalError) as error:
        cause = " ".join(str(error).split())
        fix = "download it again, or export it with triangles only"
        raise OvrlError(f"{path} is truncated or is not valid PLY ({cause}); {fix}.") from error


def _header(path: Path, data: bytes) -> str:
    end = data.find(b"end_header", 0, MAX_HEADER_BYTES)
    if b"ply" not in data[:8].lower() or end < 0:
        raise OvrlError(f"{path} has no complete PLY header; download or export it again.")
    return data[:end].decode("utf-8-sig", "surrogateescape")


def _texture_names(header: str) -> list[str]:
    return re.findall(r"(?im)^comment\s+TextureFile\s+(.*\S)", header)


def _read_elements(data: bytes, counts: dict[str, int]) -> tuple[Columns, Columns]:
    """The vertices' and the faces' properties. trimesh's own mesh would merge UVs across seams and images."""
    from trimesh.exchange.ply import load_ply

    elements = load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]

    def columns(element: str) -> Columns:
        found = {name: elements[element]["data"][name] for name in elements[element]["properties"]}
        if any(len(column) != counts[element] for column in found.values()):
            raise ValueError(f"it has fewer than the {counts[element]:,} {element} elements that it declares")
        for name, column in found.items():
            if column.dtype.names:  # a binary list: its length, then its values
                if (column["f0"] != column["f0"][0]).any():
                    raise ValueError("its faces differ in their number of corners")
                found[name] = column["f1"]
        return found

    return columns("vertex"), columns("face")


def _stacked(columns: Columns, choices: tuple[tuple[str, ...], ...]) -> NDArray[Any] | None:
    present = (names for names in choices if all(name in columns for name in names))
    return next((np.column_stack([columns[name] for name in names]) for names in present), None)


def _colours(columns: Columns) -> NDArray[np.float32] | None:
    colours = _stacked(columns, COLOUR_NAMES)
    if colours is None:
        return None
    top = 1 if colours.dtype.kind == "f" and colours.max() <= 1.5 else 255 if colours.max() <= 255 else 65535
    return np.asarray(colours / np.float32(top), np.float32)


def _flat(lists: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate(list(lists)) if lists.dtype == object else lists.ravel()


def _contents(path: Path, vertices: Columns, faces: Columns, texture_names: list[str], appearance: bool) -> Contents:
    polygons = faces["vertex_index" if "vertex_index" in faces else "vertex_indices"]
    is_ragged = polygons.dtype == object
    sizes_F = np.array([len(each) for each in polygons]) if is_ragged else np.full(len(polygons), polygons.shape[1])
    if sizes_F.min() < 3:
        raise ValueError("a face has fewer than three corners")
    # Fan each polygon; `slots_T3` indexes the polygons' corners laid end to end.
    polygon_T = np.repeat(np.arange(len(sizes_F)), sizes_F - 2)
    check_triangle_count(path, len(polygon_T))
    second_T = np.arange(len(polygon_T)) + 2 * polygon_T + 1
    slots_T3 = np.stack([(np.cumsum(sizes_F) - sizes_F)[polygon_T], second_T, second_T + 1], axis=1)
    faces_T3 = _flat(polygons).astype(np.int64)[slots_T3]
    corners_T33 = at_corners(path, np.column_stack([vertices[axis] for axis in "xyz"]).astype(np.float32), faces_T3)

    if not texture_names:
        colours_T33 = None
        if appearance and (vertex_colours := _colours(vertices)) is not None:
            colours_T33 = vertex_colours[faces_T3]
        elif appearance and (face_colours := _colours(faces)) is not None:
            colours_T33 = np.repeat(face_colours[polygon_T, None], 3, axis=1)
        return Contents([Surface(corners_T33, colours_T33=colours_T33)])

    uvs_T32 = None
    if "texcoord" in faces:
        uvs_T32 = from_bottom_left(_flat(faces["texcoord"]).reshape(-1, 2)[slots_T3])
    elif (uvs_V2 := _stacked(vertices, UV_NAMES)) is not None:
        uvs_T32 = from_bottom_left(uvs_V2[faces_T3])
    image_T = faces.get("texnumber", np.zeros(len(sizes_F), int)).ravel()[polygon_T]
    contents = Contents()
    for number in np.unique(image_T):
        if not 0 <= number < len(texture_names):
            raise ValueError(f"faces use texture {number}, but it names {len(texture_names)}")
        name, chosen_T = texture_names[int(number)], image_T == number
        contents.materials.append(Material(len(contents.images)))
        contents.images.append(EncodedImage(str(side_file(path, name)), read_side_file(path, name, "texture")))
        uvs = None if uvs_T32 is None else uvs_T32[chosen_T]
        contents.surfaces.append(Surface(corners_T33[chosen_T], len(contents.materials) - 1, uvs))
    return contents
