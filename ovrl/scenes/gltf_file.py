"""The storage layer of glTF 2.0: the GLB container, buffers, buffer views and accessors."""

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.sources import MAX_TRIANGLES, check_source, read_side_file, side_file

Json = dict[str, Any]

COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}


@contextmanager
def refusing_malformed(path: Path) -> Iterator[None]:
    """A missing or mistyped field surfaces as one of Python's errors wherever it is used."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise OvrlError(f"{path} is not valid glTF ({cause}); download or export it again.") from error


class GltfFile:
    """A parsed document. Buffers are read when first needed."""

    def __init__(self, path: Path) -> None:
        check_source(path)
        self.path = path
        self._binary_chunk = (0, 0)
        self._buffers: dict[int, memoryview] = {}
        self.document: Json = json.loads(self._read_json_text())
        version = str(self.document["asset"]["version"])
        if not version.startswith("2"):
            raise OvrlError(f"{path} is glTF {version!r}; export it as glTF 2.0.")

    def _read_json_text(self) -> str:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            header = file.read(20)
            if header.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b""):
                return (header + file.read()).decode("utf-8-sig", "replace")
            if not b"glTF".startswith(header[:4]):
                raise OvrlError(
                    f"{self.path} starts with {header[:4]!r}, so it is not glTF; unpack or export it again."
                )
            self._check_size(size, 20)
            version, declared_size, json_size = struct.unpack_from("<III", header, 4)
            if version != 2:
                raise OvrlError(f"{self.path} is glTF {version}; export it as glTF 2.0.")
            self._check_size(size, 20 + json_size, declared_size)
            text = file.read(json_size)
            chunk_header = file.read(8)
            if len(chunk_header) == 8:
                self._binary_chunk = (file.tell(), int.from_bytes(chunk_header[:4], "little"))
                # Some exporters count padding, or the chunk's own header, that is not there.
                self._check_size(size, sum(self._binary_chunk) - 8, declared_size)
            elif declared_size > size + 8:
                self._check_size(size, declared_size)
        return text.rstrip(b"\0").decode("utf-8-sig", "replace")

    def _check_size(self, size: int, needed: int, declared: int = 0) -> None:
        # The total in the header is only quoted: the chunks' own lengths decide.
        if size < needed:
            sizes = f"{size:,} of {max(needed, declared):,} bytes"
            raise OvrlError(f"{self.path} is truncated ({sizes}); download or copy it again.")

    def item(self, kind: str, index: Any) -> Json:
        items = self.document.get(kind, [])
        if type(index) is not int or not 0 <= index < len(items):
            raise ValueError(f"{kind}[{index!r}] does not exist")
        found: Json = items[index]
        return found

    def side_files(self) -> list[Path]:
        uris = [item.get("uri") for kind in ("buffers", "images") for item in self.document.get(kind, [])]
        return [self._side_file(uri) for uri in uris if uri and not uri.startswith("data:")]

    def _side_file(self, uri: str) -> Path:
        return side_file(self.path, unquote(uri))

    def read_uri(self, uri: str, kind: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return read_side_file(self.path, unquote(uri), kind)

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.item("buffers", index).get("uri")
            start, length = self._binary_chunk
            data = self.read_uri(uri, "buffer") if uri else np.fromfile(self.path, np.uint8, length, offset=start).data
            self._buffers[index] = memoryview(data)
        return self._buffers[index]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        buffer = self._buffer(view["buffer"])
        start, length = view.get("byteOffset", 0), view["byteLength"]
        if min(start, length) < 0:
            raise ValueError(f"bufferViews[{index}] has a negative offset or length")
        if start + length > len(buffer):
            uri = self.item("buffers", view["buffer"]).get("uri") or "data:"
            holder = self.path if uri.startswith("data:") else self._side_file(uri)
            sizes = f"its buffer has {len(buffer):,} of {start + length:,} bytes"
            raise OvrlError(f"{holder} is truncated ({sizes}); download or copy it again.")
        return buffer[start : start + length]

    def count(self, accessor_index: int) -> int:
        count = self.item("accessors", accessor_index)["count"]
        if type(count) is not int or count < 0:
            raise ValueError(f"accessors[{accessor_index}] has the count {count!r}")
        if count > 3 * MAX_TRIANGLES:
            limit = f"{3 * MAX_TRIANGLES:,}"
            raise OvrlError(f"{self.path} declares {count:,} vertices, over the limit of {limit}; simplify it.")
        return count

    def accessor(self, index: int) -> NDArray[Any]:
        """[count, components] in the stored type; a view of the buffer unless it is sparse."""
        accessor = self.item("accessors", index)
        shape = (self.count(index), COMPONENT_COUNTS[accessor["type"]])
        component = accessor["componentType"]
        if "bufferView" in accessor:
            values = self._elements(accessor, component, shape)
        elif "sparse" in accessor:
            values = np.zeros(shape, COMPONENT_TYPES[component])
        else:
            raise ValueError(f"accessors[{index}] has no data")
        if sparse := accessor.get("sparse"):
            rows = self._elements(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values = values.copy()
            values[rows[:, 0]] = self._elements(sparse["values"], component, (sparse["count"], shape[1]))
        return values

    def _elements(self, source: Json, component: int, shape: tuple[int, int]) -> NDArray[Any]:
        dtype = np.dtype(COMPONENT_TYPES[component])
        data = self.view(source["bufferView"])
        element_size = shape[1] * dtype.itemsize
        stride = self.item("bufferViews", source["bufferView"]).get("byteStride") or element_size
        offset = source.get("byteOffset", 0)
        if stride < element_size or offset < 0 or offset + (shape[0] - 1) * stride + element_size > len(data):
            raise ValueError(f"{shape[0]:,} elements do not fit in bufferViews[{source['bufferView']}]")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))
