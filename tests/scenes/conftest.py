import io
import json
import struct

import numpy as np
import pytest
from PIL import Image

from ovrl.errors import OvrlError

COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}


class Glb:
    """Builds a .glb; `document` may be edited freely before `save`."""

    def __init__(self):
        kinds = ("bufferViews", "accessors", "meshes", "nodes", "materials", "textures", "images", "samplers")
        self.document = {"asset": {"version": "2.0"}, **{kind: [] for kind in kinds}}
        self.blob = b""

    def add(self, kind, item):
        self.document[kind].append(item)
        return len(self.document[kind]) - 1

    def view(self, data, **fields):
        start = len(self.blob)
        self.blob += data + b"\0" * (-len(data) % 4)
        return self.add("bufferViews", {"buffer": 0, "byteOffset": start, "byteLength": len(data), **fields})

    def accessor(self, values, padding=0, **fields):
        values = np.asarray(values)
        values = values.astype({"float64": "float32", "int64": "uint32"}.get(values.dtype.name, values.dtype))
        rows = values.reshape(len(values), -1)
        data = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)), constant_values=0xAB)
        view = self.view(data.tobytes(), **({"byteStride": data.shape[1]} if padding else {}))
        kind = f"VEC{rows.shape[1]}" if rows.shape[1] > 1 else "SCALAR"
        component = COMPONENT_TYPES[values.dtype.name]
        description = {"bufferView": view, "componentType": component, "count": len(rows), "type": kind}
        return self.add("accessors", description | fields)

    def mesh(self, corners, attributes=None, node=None, **primitive):
        """`corners` and each attribute are arrays, or the index of an accessor."""
        given = {"POSITION": corners if isinstance(corners, int) else np.reshape(corners, (-1, 3)) * 1.0}
        given |= attributes or {}
        indices = {name: data if isinstance(data, int) else self.accessor(data) for name, data in given.items()}
        mesh = self.add("meshes", {"primitives": [{"attributes": indices, **primitive}]})
        return self.add("nodes", {"mesh": mesh, **(node or {})})

    def texture(self, image, sampler=None, extension=None):
        """`image` is an array, a file's bytes, or a URI."""
        if isinstance(image, np.ndarray):
            Image.fromarray(image).save(encoded := io.BytesIO(), "PNG")
            image = encoded.getvalue()
        source = {
            "source": self.add("images", {"uri": image} if isinstance(image, str) else {"bufferView": self.view(image)})
        }
        texture = {"extensions": {extension: source}} if extension else source
        return self.add("textures", texture | ({"sampler": self.add("samplers", sampler)} if sampler else {}))

    def material(self, image, factor=(1, 1, 1, 1), reference=None, **texture):
        reference = {"index": self.texture(image, **texture), **(reference or {})}
        return self.add(
            "materials", {"pbrMetallicRoughness": {"baseColorFactor": factor, "baseColorTexture": reference}}
        )

    def textured_triangle(self, image, **material):
        uvs = {"TEXCOORD_0": [[0.0, 0], [1, 0], [0, 1]]}
        self.mesh(np.eye(3), uvs, material=self.material(image, **material))
        return self

    def save(self, path):
        text = json.dumps({"buffers": [{"byteLength": len(self.blob)}], **self.document}).encode()
        text += b" " * (-len(text) % 4)
        chunks = (
            struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.blob), b"BIN") + self.blob
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
        return path


@pytest.fixture
def new_glb():
    return Glb


@pytest.fixture
def glb():
    return Glb()


@pytest.fixture
def picture():
    return np.random.default_rng(0).integers(1, 256, (6, 10, 3), np.uint8)


@pytest.fixture
def refusal():
    """Call a function that must refuse; its one-line message must hold every one of `words`."""

    def check(function, *arguments, words):
        with pytest.raises(OvrlError) as caught:
            function(*arguments)
        message = str(caught.value)
        assert "\n" not in message
        assert all(word in message for word in words), message

    return check
