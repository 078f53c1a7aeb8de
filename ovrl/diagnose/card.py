"""A test card: a scene whose one right frame is known, so that it tests a reader and a renderer from end to end."""

import base64
import io
import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.sim.backend import Camera, Frames, SimName, open_backend

QUARTERS = np.array([[(220, 40, 40), (40, 200, 60)], [(40, 80, 220), (240, 220, 50)]], np.uint8)
DISTANCE = 2.0
CAMERA = Camera(width=32, height=32, hfov=90.0)


def render_card(sim: SimName, device: str) -> Frames:
    with tempfile.TemporaryDirectory() as folder, closing(open_backend(sim, device, "y")) as backend:
        (path := Path(folder) / "card.gltf").write_text(json.dumps(_document()))
        return backend.render([path], np.zeros((1, 3)), np.zeros(1), None, CAMERA, depth=True)


def check_card(frames: Frames) -> None:
    assert frames.depth is not None
    expected = QUARTERS.repeat(CAMERA.height // 2, axis=0).repeat(CAMERA.width // 2, axis=1).astype(int)
    is_right = np.abs(frames.rgb[0].cpu().numpy() - expected).max(-1) <= 2
    is_right &= np.abs(frames.depth[0].cpu().numpy() - DISTANCE) < 0.01
    if not is_right.all():
        wrong = f"{1 - is_right.mean():.0%} of the test frame's pixels are wrong"
        raise OvrlError(f"{wrong}; do not use this device until its driver and torch are reinstalled.")


def _document() -> dict[str, object]:
    uvs_62 = np.array([(0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0)], "<f4")
    # Wider than the view, with its centre on the optical axis.
    corners_63 = np.column_stack([(uvs_62 - 0.5) * [3 * DISTANCE, -3 * DISTANCE], np.full(6, -DISTANCE)]).astype("<f4")
    Image.fromarray(QUARTERS.repeat(4, axis=0).repeat(4, axis=1)).save(picture := io.BytesIO(), "PNG")

    def uri(data: bytes, kind: str = "application/octet-stream") -> str:
        return f"data:{kind};base64,{base64.b64encode(data).decode()}"

    arrays = (corners_63, uvs_62, np.arange(6, dtype="<u2")[:, None])
    kinds = (("VEC3", 5126), ("VEC2", 5126), ("SCALAR", 5123))
    return {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [{"magFilter": 9728, "minFilter": 9728}],
        "images": [{"uri": uri(picture.getvalue(), "image/png")}],
        "buffers": [{"uri": uri(array.tobytes()), "byteLength": array.nbytes} for array in arrays],
        "bufferViews": [{"buffer": index, "byteLength": array.nbytes} for index, array in enumerate(arrays)],
        "accessors": [
            {"bufferView": index, "type": kind, "componentType": component, "count": 6}
            for index, (kind, component) in enumerate(kinds)
        ],
    }
