"""The up axis, configs, units, and the key that covers them."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovrl.scenes.reading import find_placement, read_mesh, scene_key
from ovrl.scenes.upright import up_from_shape
from ovrl_collect.houses.writing import write_house

TRIANGLE = np.array([[1.0, 2, 3], [2, 2, 3], [1, 3, 4]])
Z_UP = {"up": [0, 0, 1], "front": [0, 1, 0]}
# Each turns a world whose +Y is up into a file with that direction up.
TURNS = {
    "+y": np.eye(3),
    "-y": np.diag([1, -1, -1]),
    "+z": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "-z": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "+x": np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def box(low, high, inward=False, without=()):
    size, triangles = np.diag(np.subtract(high, low)), []
    for axis, side in np.ndindex(3, 2):
        u, v = (size[axis - 2], size[axis - 1])[:: 1 if side != inward else -1]
        if (axis, side) not in without:
            triangles += [
                low + side * size[axis] + np.array(corners) for corners in ([0 * u, u, u + v], [0 * u, u + v, v])
            ]
    return np.array(triangles)


def random_scan(rng):
    """A row of furnished rooms, Y up, seen from inside; some lack a ceiling or a wall."""
    height, parts, left = rng.uniform(2.3, 3.2), [], 0.0
    missing = [[], [], [(1, 1)], [(2, 0)]][rng.integers(4)]
    for _ in range(rng.integers(1, 5)):
        width, depth = rng.uniform(1.5, 7, 2)
        parts.append(box(np.array([left, 0, 0]), [left + width, height, depth], True, missing))
        for _ in range(int(width * depth / 6)):
            low = np.array([left + rng.uniform(0, width - 1), 0, rng.uniform(0, depth - 1)])
            parts.append(box(low, low + rng.uniform([0.4, 0.4, 0.4], [1, 1.2, 1]), without=[(1, 0)]))
        left += width + 0.12
    turn = Rotation.from_euler("y", rng.choice([0, rng.uniform(0, 6)]))
    return np.concatenate(parts) @ turn.as_matrix().T


def test_the_shape_never_gives_a_sideways_answer():
    rng, answered = np.random.default_rng(0), 0
    for _ in range(100):
        truth = rng.choice(["+y", "+z", "+x"])
        found = up_from_shape(np.float32(random_scan(rng) @ TURNS[truth].T))
        assert found in (truth, None)
        answered += found == truth
    assert answered >= 60


def test_a_little_furniture_shows_that_a_scan_is_upside_down():
    room, table = box(np.zeros(3), [7, 2.5, 6], inward=True), box(np.array([1, 0, 1]), [2, 0.7, 2], without=[(1, 0)])
    for truth in ("+y", "-y", "-z"):
        assert up_from_shape(np.float32(np.concatenate([room, table]) @ TURNS[truth].T)) == truth


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_the_shape_of_a_house_of_many_small_rooms_is_enough(tmp_path, seed):
    assert up_from_shape(read_mesh(write_house(tmp_path, seed), textures=False).triangles) == "+y"


@pytest.mark.parametrize("direction", TURNS)
def test_a_house_is_stood_upright_or_the_fix_is_named(house, glb, tmp_path, refusal, direction):
    world = read_mesh(house / "house.glb", "z", textures=False).triangles
    glb.mesh(world @ TURNS[direction].T)
    path = glb.save(tmp_path / "scan.glb")
    if direction not in ("+y", "+z"):
        up = TURNS[direction][:, 1].tolist()
        refusal(read_mesh, path, words=["scan.stage_config.json", json.dumps({"up": up}), "--up"])
        write_json(tmp_path / "scan.stage_config.json", {"up": up})
    np.testing.assert_array_equal(read_mesh(path).triangles[..., 1], world[..., 1])


def test_an_unclear_scene_asks_unless_it_is_in_habitats_own_format(glb, tmp_path, refusal):
    glb.mesh(box(np.zeros(3), [3, 3, 3], inward=True))
    refusal(read_mesh, glb.save(tmp_path / "cube.glb"), words=["cube.glb", "--up"])
    refusal(read_mesh, tmp_path / "cube.glb", "x", words=["'x'", "--up"])
    assert read_mesh(glb.save(tmp_path / "cube.basis.glb")).up == "z"
    assert read_mesh(glb.save(tmp_path / "gibson" / "Adrian.glb")).up == "z"


@pytest.mark.parametrize("up", ["y", "z"])
def test_the_navmesh_decides_where_the_shape_cannot(house, glb, tmp_path, refusal, up):
    world = read_mesh(house / "house.glb", "z", textures=False).triangles
    low, high = world.min((0, 1)), world.max((0, 1))
    glb.mesh(np.array([low, high, (low + high) / 2]) @ TURNS["+" + up].T)
    path = glb.save(tmp_path / "scan.glb")
    refusal(read_mesh, path, words=["--up"])
    key, stated_key = scene_key(path), scene_key(path, up)
    shutil.copy(house / "imagenav.navmesh", tmp_path / "scan.navmesh")
    assert read_mesh(path).up == up
    assert scene_key(path) != key and scene_key(path, up) == stated_key


@pytest.mark.parametrize("content", [None, b"TESM\2"])
def test_another_scenes_or_a_broken_navmesh_decides_nothing(house, glb, tmp_path, refusal, content):
    glb.mesh(TRIANGLE)
    (tmp_path / "scan.navmesh").write_bytes(content or (house / "imagenav.navmesh").read_bytes())
    refusal(read_mesh, glb.save(tmp_path / "scan.glb"), words=["--up"])


@pytest.mark.parametrize(
    ("paths", "applies"),
    [
        ({".glb": ["val/00800-abc/*.glb"]}, True),
        ({".glb": ["train/*/*.glb", "./val/*/*.glb"]}, True),
        ({".glb": ["val\\00800-abc\\"]}, True),
        ({}, True),
        ({".glb": ["*/*.glb"]}, False),
    ],
)
def test_a_dataset_config_places_the_scenes_that_it_covers(glb, tmp_path, refusal, paths, applies):
    glb.mesh(TRIANGLE)
    path = glb.save(tmp_path / "val" / "00800-abc" / "abc.glb")
    key = scene_key(path)
    stages = {"paths": paths, "default_attributes": Z_UP | {"origin": [5, 5, 5]}}
    write_json(tmp_path / "my.scene_dataset_config.json", {"stages": stages})
    assert (scene_key(path) != key) == applies
    if applies:
        np.testing.assert_array_equal(read_mesh(path).triangles[0], TRIANGLE[:, [0, 2, 1]] * [1, 1, -1])
        np.testing.assert_array_equal(read_mesh(path, "y").triangles[0], TRIANGLE)
    else:
        refusal(read_mesh, path, words=["--up"])


def test_a_broken_link_to_a_config_and_a_macos_twin_are_passed_over(glb, tmp_path):
    glb.mesh(TRIANGLE)
    (tmp_path / "hm3d_basis.scene_dataset_config.json").symlink_to(tmp_path / "moved" / "config.json")
    (tmp_path / "._hm3d.scene_dataset_config.json").write_bytes(b"\0\5\26\7")
    assert read_mesh(glb.save(tmp_path / "val" / "00800-abc" / "abc.basis.glb")).up == "z"


def test_a_listed_stage_config_overrides_the_datasets_defaults(glb, tmp_path):
    glb.mesh(TRIANGLE)
    path = glb.save(tmp_path / "stages" / "flat.glb")
    stages = {"paths": {".json": ["configs"]}, "default_attributes": Z_UP | {"scale": [2, 2, 2]}}
    write_json(tmp_path / "my.scene_dataset_config.json", {"stages": stages})
    write_json(tmp_path / "configs" / "a.stage_config.json", {"render_asset": "../stages/other.glb", **Z_UP})
    turned = {"render_asset": "../stages/flat.glb", "up": [0, 1, 0], "front": [1, 0, 0]}
    write_json(tmp_path / "configs" / "b.stage_config.json", turned)
    np.testing.assert_array_equal(read_mesh(path).triangles[0], 2 * TRIANGLE[:, ::-1] * [1, 1, -1])
    assert find_placement(path, "y") == find_placement(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"up": [0, 0, 1],', "JSON"),
        ("[]", "object"),
        ('{"up": "z"}', "three numbers"),
        ('{"up": [0, 0, NaN]}', "three numbers"),
        ('{"up": [0, 0, 0]}', "perpendicular"),
        ('{"up": [0, 0, 1], "front": [0, 0, -1]}', "perpendicular"),
        ('{"scale": [1, 0, 1]}', "positive"),
    ],
)
def test_a_bad_config_is_named(glb, tmp_path, refusal, text, cause):
    glb.mesh(TRIANGLE)
    (tmp_path / "scan.stage_config.json").write_text(text)
    refusal(read_mesh, glb.save(tmp_path / "scan.glb"), words=["scan.stage_config.json", cause])


@pytest.mark.parametrize(("unit", "factor"), [("millimetres", 0.001), ("centimetres", 0.01)])
def test_other_units_are_refused_and_the_suggested_fix_works(house, glb, tmp_path, refusal, unit, factor):
    world = read_mesh(house / "house.glb", "z", textures=False).triangles
    glb.mesh(world @ TURNS["+z"].T / factor)
    path, fix = glb.save(tmp_path / "scan.glb"), json.dumps({"scale": [factor] * 3})
    for up in (None, "z"):
        refusal(read_mesh, path, up, words=["scan.glb", unit, fix, "scan.stage_config.json"])
    refusal(find_placement, path, words=[unit])
    (tmp_path / "scan.stage_config.json").write_bytes(f"\ufeff{fix}\r\n".encode())
    np.testing.assert_allclose(read_mesh(path).triangles, world, atol=1e-5)


def test_the_key_follows_content_not_place(glb, tmp_path):
    path = glb.textured_triangle("wall.png").save(tmp_path / "a" / "scan.glb")
    path.with_name("wall.png").write_bytes(b"one")
    moved = shutil.copytree(path.parent, tmp_path / "b") / "scan.glb"
    assert scene_key(path) == scene_key(moved)
    moved.with_name("wall.png").write_bytes(b"two")
    assert len({scene_key(path), scene_key(moved), scene_key(path, "y"), scene_key(path, "z")}) == 4
