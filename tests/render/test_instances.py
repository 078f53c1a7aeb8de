import io

import numpy as np
import pytest
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.render.frames import render
from ovrl.render.instances import TriangleIds, read_instance_mesh
from ovrl.render.scene import Scene, load_scene, prepare_scene
from ovrl_collect.houses.glb import Primitive, encode_glb
from ovrl_collect.houses.writing import write_house

TEXT = 'HM3D Semantic Annotations\n1,0A14C8,"wall",0\n300,FF0301,"bed",0\n70000,00FF00,"tv",0\n'
FACES = np.array([[0, 1, 2], [0, 2, 3]])


def strip(top, bottom):
    return np.float32([[-1, top, -1], [-1, bottom, -1], [1, bottom, -1], [1, top, -1]])


@pytest.fixture
def room(tmp_path, cache):
    """A wall labelled by a texture above and by vertex colours below, with a gap under it."""
    colours = np.uint8([[(10, 20, 200), (255, 3, 1), (9, 9, 9), (10, 20, 200)]])
    Image.fromarray(colours).save(png := io.BytesIO(), "PNG")
    uvs = np.float32([[0, 0], [0, 1], [1, 1], [1, 0]])
    painted = [
        Primitive({"POSITION": strip(1, 0), "TEXCOORD_0": uvs}, FACES, png.getvalue()),
        Primitive({"POSITION": strip(0, -0.5), "COLOR_0": np.float32([[0, 1, 0]] * 4)}, FACES),
    ]
    (tmp_path / "room.semantic.glb").write_bytes(encode_glb(painted, "test"))
    (tmp_path / "room.semantic.txt").write_text(TEXT)
    (tmp_path / "room.glb").write_bytes(encode_glb([Primitive({"POSITION": strip(1, -1)}, FACES)], "test"))
    return tmp_path / "room.glb"


def labels(scene, side=4):
    return render(scene, [0, 0, 0], 0, width=side, height=side, semantic=True).semantic[0].numpy()


@pytest.mark.parametrize("scale", [1, 25])
def test_ids_come_from_texels_and_from_vertices_and_are_never_blended(room, scale):
    expected = np.array([[1, 300, 0, 1]] * 2 + [[70000] * 4, [0] * 4])
    seen = labels(load_scene(room, "y"), 4 * scale)
    assert seen.dtype == np.int32
    assert np.array_equal(seen, expected.repeat(scale, 0).repeat(scale, 1))


def test_ids_by_triangle_equal_a_second_ray_in_a_batch_of_both_kinds(room, tmp_path):
    house, wall = load_scene(write_house(tmp_path / "house", 3, rooms=3), "z"), load_scene(room, "y")
    assert isinstance(house.instances(), TriangleIds) and isinstance(wall.instances(), Scene)
    rng = np.random.default_rng(0)
    eyes, yaws = rng.uniform(*house.bounds, (24, 3)), rng.uniform(0, 7, 24)
    painted = render(prepare_scene(read_instance_mesh(house.path, "z")), eyes, yaws, None, 33, 23).rgb.numpy()
    expected = painted @ [1, 1 << 8, 1 << 16]
    assert len(np.unique(expected)) > 10
    eyes[5], yaws[5] = 0, 0
    expected[5] = render(wall, eyes[5], 0, None, 33, 23, semantic=True).semantic[0]
    frames = render([house] * 5 + [wall] + [house] * 18, eyes, yaws, None, 33, 23, semantic=True)
    assert np.array_equal(frames.semantic, expected)


def test_a_semantic_mesh_with_as_many_triangles_elsewhere_is_cast_against(room):
    lower_half = Primitive({"POSITION": strip(0, -1), "COLOR_0": np.float32([[0, 1, 0]] * 4)}, FACES)
    room.with_suffix(".semantic.glb").write_bytes(encode_glb([lower_half], "test"))
    assert labels(load_scene(room, "y"))[:, 0].tolist() == [0, 0, 70000, 70000]


def test_the_semantic_mesh_loads_on_first_use(room, cache):
    scene = load_scene(room, "y")
    render(scene, [0, 0, 0], 0)
    size = scene.nbytes
    assert len(list(cache.iterdir())) == 1
    labels(scene)
    assert scene.nbytes > size
    assert len(list(cache.iterdir())) == 2


def test_an_edited_text_file_is_not_answered_from_the_cache(room):
    assert labels(load_scene(room, "y"))[0, 1] == 300
    room.with_suffix(".semantic.txt").write_text(TEXT.replace("300,", "5,"))
    assert labels(load_scene(room, "y"))[0, 1] == 5


def test_refusals(room, picture):
    room.with_suffix(".semantic.txt").write_text(TEXT.replace("300,", f"{2**24},"))
    with pytest.raises(OvrlError, match="uses the id 16777216"):
        labels(load_scene(room, "y"))
    with pytest.raises(OvrlError, match="made in memory"):
        labels(prepare_scene(picture()))
