import numpy as np
import pytest

from ovrl.scenes.mesh import Wrap
from ovrl.scenes.reading import read_mesh
from ovrl.scenes.semantics import (
    Instance,
    has_semantics,
    instance_ids,
    read_instances,
    read_semantic_mesh,
    triangle_instances,
)

TEXT = 'HM3D Semantic Annotations\n1,0A14C8,"wall",0\n2,FF0301,"cabinet, lower",3\n7,001E50,"tv",-1\n'
INSTANCES = {
    1: Instance(1, (10, 20, 200), "wall", 0),
    2: Instance(2, (255, 3, 1), "cabinet, lower", 3),
    7: Instance(7, (0, 30, 80), "tv", -1),
}
COLOURS = np.uint8([(255, 3, 1), (0, 30, 80), (10, 20, 200), (9, 9, 9)])
IDS = [2, 7, 1, 0]
CORNERS = np.random.default_rng(0).random((4, 3, 3))


@pytest.fixture
def scene(new_glb, tmp_path):
    (glb := new_glb()).mesh(CORNERS)
    (tmp_path / "abc.semantic.txt").write_text(TEXT)
    return glb.save(tmp_path / "abc.basis.glb")


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n").strip(),
        TEXT.replace('"wall"', "wall").replace("Annotations", "Annotations,,,") + ",,,\n",
        TEXT.replace("0A14C8,", " 0x0a14c8, ").replace("001E50", "1E50") + '0,000000,"Unknown",-1\n',
    ],
)
def test_the_text_file_as_people_save_it(scene, text):
    scene.with_name("abc.semantic.txt").write_bytes(text.encode())
    assert read_instances(scene) == INSTANCES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT.partition("\n")[2], ["HM3D Semantic Annotations"]),
        (TEXT[:-7], ["Line 4"]),
        (TEXT.replace("001E50", "1.00E+50"), ["Line 4", "1.00E+50"]),
        (TEXT.replace("7,", "1,"), ["Line 4", "id 1"]),
        (TEXT.replace("7,", f"{2**40},"), ["Line 4"]),
    ],
)
def test_a_bad_text_file_is_refused(scene, refusal, text, words):
    scene.with_name("abc.semantic.txt").write_text(text)
    refusal(read_instances, scene, words=["abc.semantic.txt", *words])


def test_textures_alone_name_the_instances_as_in_hm3d(scene, glb):
    uvs = np.repeat([[0.1, 0.1], [1.4, -0.3], [0.1, 0.9], [1.0, 1.0]], 3, axis=0)
    material = glb.material(COLOURS.reshape(2, 2, 3), [0.8, 0.8, 0.8, 1], sampler={"magFilter": 9729})
    glb.mesh(CORNERS, {"TEXCOORD_0": uvs, "COLOR_0": np.full((12, 3), 0.5)}, material=material)
    assert not has_semantics(scene)
    glb.save(scene.with_name("abc.semantic.glb"))
    assert has_semantics(scene) and has_semantics(scene.with_name("abc.glb"))

    mesh = read_semantic_mesh(scene)

    assert triangle_instances(mesh, INSTANCES).tolist() == IDS
    assert mesh.colours is None
    assert {(each.colour, each.wrap, each.nearest, each.mipmaps) for each in mesh.materials} == {
        ((1, 1, 1), (Wrap.CLAMP, Wrap.CLAMP), True, False)
    }
    np.testing.assert_array_equal(mesh.triangles, read_mesh(scene).triangles)


@pytest.mark.parametrize("encoding", ["linear floats", "linear shorts", "bytes"])
def test_vertex_colours_name_the_instances(scene, glb, encoding):
    shown = np.repeat(COLOURS, 3, axis=0)
    shown[::3] = COLOURS[2]  # a corner shared with another instance
    linear = np.where(shown <= 10, shown / 255 / 12.92, ((shown / 255 + 0.055) / 1.055) ** 2.4)
    stored = {"linear floats": linear, "linear shorts": np.uint16(np.rint(linear * 65535)), "bytes": shown}[encoding]
    glb.mesh(CORNERS, {"COLOR_0": stored})
    glb.save(scene.with_name("abc.semantic.glb"))
    mesh = read_semantic_mesh(scene)
    assert triangle_instances(mesh, INSTANCES).tolist() == IDS
    np.testing.assert_array_equal(mesh.colours, np.repeat(COLOURS[:, None], 3, axis=1))


def test_missing_or_mismatched_files_are_refused(scene, glb, refusal):
    refusal(read_semantic_mesh, scene, words=["abc.semantic.glb", "HM3D-Semantics"])
    glb.mesh(CORNERS, {"COLOR_0": np.full((12, 3), 0.5)})
    glb.save(scene.with_name("abc.semantic.glb"))
    refusal(read_semantic_mesh, scene, words=["abc.semantic.glb", "none of the colours"])


def test_black_is_unknown_and_the_highest_id_takes_a_shared_colour():
    instances = INSTANCES | {9: Instance(9, (0, 0, 0), "void", 0), 3: Instance(3, (10, 20, 200), "door", 0)}
    assert instance_ids(np.uint8([[[0, 0, 0], [10, 20, 200], [255, 255, 255]]]), instances).tolist() == [[0, 3, 0]]
