"""Writing unlit meshes as binary glTF. trimesh cannot give one primitive both a texture and vertex colours."""

import json
import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np

_COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}
_VERTEX_DATA, _INDEX_DATA = 34962, 34963
_TRILINEAR = {"magFilter": 9729, "minFilter": 9987}


class Primitive(NamedTuple):
    attributes: dict[str, np.ndarray]
    """Vertex arrays by their glTF names. Integers stand for fractions of their range."""
    faces: np.ndarray
    jpeg: bytes | None = None


def encode_glb(primitives: list[Primitive], generator: str) -> bytes:
    """Each primitive keeps only the vertices that its faces use, and equal pictures are stored once."""
    lists: dict[str, list[Any]] = {name: [] for name in ("bufferViews", "accessors", "materials", "textures", "images")}
    binary = bytearray()

    def append(name: str, entry: dict[str, Any]) -> int:
        lists[name].append(entry)
        return len(lists[name]) - 1

    def view(data: bytes, **extra: int) -> int:
        entry = {"buffer": 0, "byteOffset": len(binary), "byteLength": len(data), **extra}
        binary.extend(data + bytes(-len(data) % 4))
        return append("bufferViews", entry)

    def accessor(name: str, values: np.ndarray) -> int:
        indices = name == "indices"
        entry: dict[str, Any] = {
            "bufferView": view(values.tobytes(), target=_INDEX_DATA if indices else _VERTEX_DATA),
            "componentType": _COMPONENT_TYPES[values.dtype.name],
            "count": len(values),
            "type": "SCALAR" if indices else f"VEC{values.shape[1]}",
        }
        if name == "POSITION":
            entry |= {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
        elif values.dtype.kind == "u" and not indices:
            entry["normalized"] = True
        return append("accessors", entry)

    @cache
    def texture(jpeg: bytes) -> int:
        source = append("images", {"bufferView": view(jpeg), "mimeType": "image/jpeg"})
        return append("textures", {"source": source, "sampler": 0})

    entries = []
    for attributes, faces, jpeg in primitives:
        surface: dict[str, Any] = {"metallicFactor": 0.0}
        if jpeg:
            surface["baseColorTexture"] = {"index": texture(jpeg)}
        material = {"pbrMetallicRoughness": surface, "extensions": {"KHR_materials_unlit": {}}}
        used, indices = np.unique(faces.ravel(), return_inverse=True)
        entries.append(
            {
                "attributes": {name: accessor(name, values[used]) for name, values in attributes.items()},
                "indices": accessor("indices", indices.astype(np.uint16 if len(used) < 0xFFFF else np.uint32)),
                "material": append("materials", material),
            }
        )
    document = {
        "asset": {"version": "2.0", "generator": generator},
        "extensionsUsed": ["KHR_materials_unlit"],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": entries}],
        "samplers": [_TRILINEAR],
        "buffers": [{"byteLength": len(binary)}],
        **{name: values for name, values in lists.items() if values},
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
