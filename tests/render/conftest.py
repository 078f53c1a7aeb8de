from dataclasses import replace

import numpy as np
import pytest

from ovrl.render import layout
from ovrl.render.scene import Scene, load_scene
from ovrl.scenes.mesh import Material, Mesh


@pytest.fixture(scope="session")
def house_scene(house):
    return load_scene(house / "house.glb", "z")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty scene cache's folder."""
    monkeypatch.setenv("OVRL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "scenes"


@pytest.fixture
def write_wall(tmp_path):
    """Writes a small scene whose one wall is `distance` metres along -Z."""

    def write(distance, name=None):
        path = tmp_path / f"{name or distance}.obj"
        corners = [f"v {x} {y} {-distance} 1 0.5 0" for x, y in ((-50, -50), (50, -50), (50, 50), (-50, 50))]
        path.write_text("\n".join([*corners, "f 1 2 3", "f 1 3 4", ""]))
        return path

    return write


@pytest.fixture(scope="session")
def picture():
    """Makes a square that exactly fills the default camera at the origin, with `uvs` from top left to bottom right."""

    def make(texture=None, uvs=((0, 0), (1, 1)), colours=None, **material):
        corners = np.float32([[-1, 1, -1], [-1, -1, -1], [1, -1, -1], [1, 1, -1]])
        (left, top), (right, bottom) = uvs
        faces = [[0, 1, 2], [0, 2, 3]]
        return Mesh(
            triangles=corners[faces],
            uvs=np.float32([[left, top], [left, bottom], [right, bottom], [right, top]])[faces],
            colours=None if colours is None else np.uint8(colours)[faces],
            material_ids=np.zeros(2, np.int32),
            materials=[Material(None if texture is None else 0, **material)],
            textures=[] if texture is None else [texture],
            up="y",
        )

    return make


@pytest.fixture(scope="session")
def soup(picture):
    """Makes a white mesh from bare triangles."""

    def make(triangles):
        count = len(triangles)
        blank = {"uvs": np.zeros((count, 3, 2), np.float32), "material_ids": np.zeros(count, np.int32)}
        return replace(picture(), triangles=np.float32(triangles), **blank)

    return make


@pytest.fixture
def move_texels_far(tmp_path):
    """Copies a scene of one material into a sparse file, with its texels past word 2**31."""

    def move(scene):
        field = scene.words[layout.MATERIALS_AT] + layout.TEXELS_AT
        start = int(scene.words[field]) * layout.LINE_WORDS
        words = np.memmap(tmp_path / "far", np.int32, "w+", shape=2**31 + len(scene.words))
        words[:start], words[2**31 + start :] = scene.words[:start], scene.words[start:]
        words[field] += 2**31 // layout.LINE_WORDS
        return Scene(words)

    return move
