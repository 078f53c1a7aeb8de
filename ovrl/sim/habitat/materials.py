"""habitat-sim draws a surface with no material black: flat shading is not applied to the one that it supplies."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from ovrl.errors import OvrlError
from ovrl.scenes.gltf_file import GltfFile, refusing_malformed
from ovrl.scenes.sources import read_source
from ovrl.sim.habitat.worker import INSTEAD

GLB_JSON_LENGTH, GLB_HEADER_BYTES = slice(12, 16), 28  # the file's header, and one for each of its two chunks


def with_default_material(scene: Path) -> bytes | None:
    """If a glTF file has bare surfaces: a document that makes them white, and points into the file for its data."""
    if scene.suffix.lower() not in (".glb", ".gltf"):
        return None
    with refusing_malformed(scene):
        file = GltfFile(scene)
        document = file.document
        bare = [part for mesh in document.get("meshes", []) for part in mesh["primitives"] if "material" not in part]
        if not bare:
            return None
        materials = document.setdefault("materials", [])
        for part in bare:
            part["material"] = len(materials)
        materials.append({"pbrMetallicRoughness": {}})
        items = [item for kind in ("buffers", "images") for item in document.get(kind, [])]
        linked = [item for item in items if not (item.get("uri") or "data:").startswith("data:")]
        for item, path in zip(linked, file.side_files(), strict=True):
            item["uri"] = quote(str(path))
        if not (buffer := document["buffers"][0]).get("uri"):
            with scene.open("rb") as glb:
                start = GLB_HEADER_BYTES + int.from_bytes(glb.read(GLB_HEADER_BYTES)[GLB_JSON_LENGTH], "little")
            buffer.update(uri=quote(str(scene)), byteLength=scene.stat().st_size)
            for view in document["bufferViews"]:
                if view["buffer"] == 0:
                    view["byteOffset"] = view.get("byteOffset", 0) + start
        return json.dumps(document).encode()


def check_materials(scene: Path) -> None:
    """Refuse an OBJ file with a face before its first material."""
    if scene.suffix.lower() == ".obj":
        first = re.search(rb"^[ \t]*(f|usemtl)[ \t]", read_source(scene), re.MULTILINE)
        if first and first[1] == b"f":
            raise OvrlError(f"{scene} has faces with no material, which habitat-sim needs; add one, or {INSTEAD}.")
