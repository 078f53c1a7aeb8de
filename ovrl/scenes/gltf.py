"""Flattening a glTF scene graph into surfaces.

Shapes: T triangles, V vertices, C components.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.gltf_file import GltfFile, Json, refusing_malformed
from ovrl.scenes.gltf_materials import IMAGE_EXTENSIONS, Binding, MaterialTable
from ovrl.scenes.sources import check_triangle_count
from ovrl.scenes.surfaces import Contents, Surface, as_fractions, at_corners

TRIANGLES, STRIP, FAN = 4, 5, 6
DRACO = "KHR_draco_mesh_compression"
INSTANCING = "EXT_mesh_gpu_instancing"
SUPPORTED_EXTENSIONS = (DRACO, "KHR_mesh_quantization", "KHR_texture_transform", *IMAGE_EXTENSIONS)
LIGHTING_EXTENSIONS = ("KHR_materials_", "KHR_lights_", "EXT_lights_")


def gltf_side_files(path: Path) -> list[Path]:
    with refusing_malformed(path):
        return GltfFile(path).side_files()


def read_gltf(path: Path, appearance: bool) -> Contents:
    with refusing_malformed(path):
        file = GltfFile(path)
        _check_extensions(file)
        placed = [
            (primitive, matrix_44)
            for mesh, matrix_44 in _placed_meshes(file)
            for primitive in mesh["primitives"]
            if primitive.get("mode", TRIANGLES) in (TRIANGLES, STRIP, FAN) and "POSITION" in primitive["attributes"]
        ]
        check_triangle_count(path, sum(_declared_triangles(file, primitive) for primitive, _ in placed))
        contents = Contents()
        materials = MaterialTable(file, contents)
        for primitive, matrix_44 in placed:
            if _declared_triangles(file, primitive):
                binding = materials.bind(primitive.get("material")) if appearance else None
                contents.surfaces.append(_read_surface(file, primitive, matrix_44, binding))
        return contents


def _check_extensions(file: GltfFile) -> None:
    needed = list(file.document.get("extensionsRequired", []))
    if any(INSTANCING in node.get("extensions", {}) for node in file.document.get("nodes", [])):
        needed.append(INSTANCING)  # optional on paper, but without it all copies but one would vanish
    for name in needed:
        if name not in SUPPORTED_EXTENSIONS and not name.startswith(LIGHTING_EXTENSIONS):
            raise OvrlError(f"{file.path} needs the unsupported glTF extension {name!r}; export it without that.")


def _placed_meshes(file: GltfFile) -> Iterator[tuple[Json, NDArray[np.float64]]]:
    nodes = file.document.get("nodes", [])
    if not nodes:
        yield from ((mesh, np.eye(4)) for mesh in file.document.get("meshes", []))
        return
    if file.document.get("scenes"):
        roots = file.item("scenes", file.document.get("scene", 0)).get("nodes", [])
    else:
        roots = sorted(set(range(len(nodes))) - {child for node in nodes for child in node.get("children", [])})
    pending = [(root, np.eye(4)) for root in reversed(roots)]
    visited = set()
    while pending:
        index, parent_44 = pending.pop()
        node = file.item("nodes", index)
        if index in visited:
            raise ValueError(f"nodes[{index}] is its own ancestor or has two parents")
        visited.add(index)
        matrix_44 = parent_44 @ _node_matrix(node)
        if "mesh" in node:
            yield file.item("meshes", node["mesh"]), matrix_44
        pending.extend((child, matrix_44) for child in reversed(node.get("children", [])))


def _node_matrix(node: Json) -> NDArray[np.float64]:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = (float(part) for part in node.get("rotation", (0, 0, 0, 1)))
    cross_33 = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation_33 = np.eye(3) + 2 / (x * x + y * y + z * z + w * w or 1) * (w * cross_33 + cross_33 @ cross_33)
    matrix_44 = np.eye(4)
    matrix_44[:3, :3] = rotation_33 * np.array(node.get("scale", 1), np.float64)
    matrix_44[:3, 3] = node.get("translation", 0)
    return matrix_44


def _declared_triangles(file: GltfFile, primitive: Json) -> int:
    count = file.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
    return count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else max(0, count - 2)


def _read_faces(file: GltfFile, primitive: Json) -> NDArray[Any]:
    if "indices" in primitive:
        indices = file.accessor(primitive["indices"])[:, 0]
    else:
        indices = np.arange(file.count(primitive["attributes"]["POSITION"]))
    mode = primitive.get("mode", TRIANGLES)
    if mode == TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    first = np.arange(len(indices) - 2)
    if mode == FAN:
        return indices[np.stack([0 * first, first + 1, first + 2], 1)]
    odd = first % 2
    return indices[np.stack([first + odd, first + 1 - odd, first + 2], 1)]


def _read_draco(file: GltfFile, primitive: Json) -> tuple[NDArray[Any], Callable[[str], NDArray[Any]]]:
    """The faces, and a function from an attribute's name to its [V, C] values."""
    import DracoPy

    extension = primitive["extensions"][DRACO]
    data = bytes(file.view(extension["bufferView"]))
    try:
        decoded = DracoPy.decode(data)
        faces_T3 = np.asarray(decoded.faces).reshape(-1, 3)
    except Exception as error:  # DracoPy's own errors derive from Exception alone
        raise OvrlError(f"{file.path} has a damaged Draco mesh; download or export it again.") from error

    def values(name: str) -> NDArray[Any]:
        if name not in extension["attributes"]:
            return file.accessor(primitive["attributes"][name])
        return np.asarray(decoded.get_attribute_by_unique_id(extension["attributes"][name])["data"])

    return faces_T3, values


def _read_surface(file: GltfFile, primitive: Json, matrix_44: NDArray[np.float64], binding: Binding | None) -> Surface:
    """Without a binding, only the geometry is read."""
    attributes = primitive["attributes"]
    if DRACO in primitive.get("extensions", {}):
        faces_T3, values = _read_draco(file, primitive)
    else:
        faces_T3, values = _read_faces(file, primitive), lambda name: file.accessor(attributes[name])
    if np.linalg.det(matrix_44[:3, :3]) < 0:
        faces_T3 = faces_T3[:, [1, 0, 2]]  # a mirror turns the front away; the last corner stays last

    def corners(name: str, components: int) -> NDArray[np.float32]:
        values_VC = values(name)
        if values_VC.shape[1] < components:
            raise ValueError(f"{name} has {values_VC.shape[1]} components")
        corners_T3C = at_corners(file.path, values_VC, faces_T3)[..., :components]
        if name == "COLOR_0" or file.item("accessors", attributes[name]).get("normalized"):
            return as_fractions(corners_T3C)
        return corners_T3C.astype(np.float32, copy=False)

    corners_T33 = corners("POSITION", 3)
    if not np.array_equal(matrix_44, np.eye(4)):
        corners_T33 = _transformed(corners_T33, matrix_44[:3])
    if binding is None:
        return Surface(corners_T33)
    uvs_T32 = corners(binding.uv_attribute, 2) if binding.uv_attribute and binding.uv_attribute in attributes else None
    if uvs_T32 is not None and binding.uv_transform_23 is not None:
        uvs_T32 = _transformed(uvs_T32, binding.uv_transform_23)
    return Surface(corners_T33, binding.material, uvs_T32, corners("COLOR_0", 3) if "COLOR_0" in attributes else None)


def _transformed(corners_T3C: NDArray[np.float32], affine: NDArray[Any]) -> NDArray[np.float32]:
    """Apply a [C, C + 1] matrix."""
    moved = corners_T3C.reshape(-1, len(affine)) @ affine[:, :-1].T + affine[:, -1]
    return np.asarray(moved, np.float32).reshape(corners_T3C.shape)
