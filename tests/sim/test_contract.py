"""What every back end must do. The recordings in tests/data/house are habitat-sim v0.3.4's own answers."""

import json
import shutil
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.scenes.semantics import read_instances, read_semantic_mesh, triangle_instances
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY, Camera, open_backend
from ovrl.sim.habitat.agreement import psnr
from ovrl.sim.motion import move
from ovrl_collect.houses.writing import write_house

needs_habitat = pytest.mark.skipif(not find_spec("habitat_sim"), reason="habitat-sim is not installed")
for_both_bodies = pytest.mark.parametrize(
    ("task", "body"), [("imagenav", IMAGENAV_BODY), ("objectnav", OBJECTNAV_BODY)], ids=["imagenav", "objectnav"]
)
SMALL = Camera(40, 30, 79.0)
FAR_AWAY = [[100.0, 0.0, 100.0]]


@pytest.fixture(scope="module", params=["embedded", pytest.param("habitat", marks=needs_habitat)])
def sim(request):
    return request.param


@pytest.fixture(scope="module")
def backend(sim):
    with closing(open_backend(sim)) as opened:
        yield opened


@pytest.fixture(scope="module")
def scene(house, tmp_path_factory):
    """As downloaded: with a navmesh for ImageNav's body only, in a folder with an awkward name."""
    folder = tmp_path_factory.mktemp("scenes") / "Zoë's scans"
    folder.mkdir()
    shutil.copy(house / "imagenav.navmesh", folder / "house.navmesh")
    shutil.copy(house / "house.glb", folder)
    return folder / "house.glb"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return write_house(tmp_path_factory.mktemp("generated"), seed=3, rooms=3)


@pytest.fixture(scope="module")
def recorded(house):
    return json.loads((house / "frames.json").read_text())


def poses_in(backend, scene, count):
    rng = np.random.default_rng(0)
    feet = backend.pathfinder(scene, IMAGENAV_BODY).random_points(count, rng)
    return feet + np.float32([0, 1.25, 0]), rng.uniform(-3, 3, count), rng.uniform(-0.5, 0.5, count)


def render_recorded(backend, scene, frame):
    camera = Camera(frame["width"], frame["height"], frame["hfov"])
    return backend.render([scene], [frame["eye"]], [frame["yaw"]], [frame["pitch"]], camera, depth=True)


def test_it_names_itself(backend, sim):
    assert backend.name == sim
    assert backend.version[0].isdigit()


def test_frames_and_depth_are_the_recorded_ones(backend, scene, house, recorded):
    for frame in recorded:
        frames = render_recorded(backend, scene, frame)
        rgb, millimetres = (np.array(Image.open(house / f"{frame['name']}-{kind}.png")) for kind in ("rgb", "depth"))
        assert psnr(frames.rgb.numpy(), rgb[None]) > 40
        assert np.mean(np.abs(frames.depth[0].numpy() * 1000 - millimetres) < 5) > 0.995


def test_frames_have_the_stated_types_and_only_what_was_asked(backend, generated):
    poses = poses_in(backend, generated, 2)
    plain = backend.render([generated] * 2, *poses, SMALL)
    full = backend.render([generated] * 2, *poses, SMALL, depth=True, semantic=True)
    assert plain.depth is None and plain.semantic is None
    assert torch.equal(plain.rgb, full.rgb)
    assert [(part.dtype, part.shape, part.is_contiguous()) for part in (full.rgb, full.depth, full.semantic)] == [
        (torch.uint8, (2, 30, 40, 3), True),
        (torch.float32, (2, 30, 40), True),
        (torch.int32, (2, 30, 40), True),
    ]


def test_a_mixed_batch_equals_its_frames_drawn_alone(backend, scene, generated):
    scenes = [scene, generated, generated, scene, generated]
    poses = [[part[index] for part in poses_in(backend, path, 5)] for index, path in enumerate(scenes)]
    batch = backend.render(scenes, *zip(*poses, strict=True), SMALL, depth=True)
    for index, (eye, yaw, pitch) in enumerate(poses):
        alone = backend.render([scenes[index]], [eye], [yaw], [pitch], SMALL, depth=True)
        assert alone.rgb.any()
        assert torch.equal(alone.rgb[0], batch.rgb[index]) and torch.equal(alone.depth[0], batch.depth[index])


def test_nothing_hit_is_black_and_zero(backend, generated):
    frames = backend.render([generated], FAR_AWAY, [np.pi], None, SMALL, depth=True, semantic=True)
    assert not (frames.rgb.any() or frames.depth.any() or frames.semantic.any())


def test_an_empty_batch_gives_no_frames(backend):
    assert backend.render([], np.empty((0, 3)), [], None, SMALL).rgb.shape == (0, 30, 40, 3)


def test_prefetching_and_releasing_change_no_frame(backend, scene, generated):
    poses = poses_in(backend, scene, 1)
    before = backend.render([scene], *poses, SMALL).rgb
    backend.release(scene)
    backend.prefetch([generated, scene])
    assert torch.equal(backend.render([scene], *poses, SMALL).rgb, before)


def test_each_semantic_pixel_lies_in_its_instance(backend, generated):
    mesh = read_semantic_mesh(generated)
    owners = triangle_instances(mesh, read_instances(generated))
    eyes, _, _ = poses_in(backend, generated, 12)
    frames = backend.render([generated] * 12, eyes, np.zeros(12), None, SMALL, depth=True, semantic=True)
    step = 2 * np.tan(np.radians(SMALL.hfov) / 2) / SMALL.width
    right, up = np.meshgrid((np.arange(40) - 19.5) * step, (14.5 - np.arange(30)) * step)
    points = eyes[:, None, None] + frames.depth.numpy()[..., None] * np.stack([right, up, -np.ones_like(up)], -1)
    ids = frames.semantic.numpy()
    assert len(np.unique(ids)) > 10
    for instance in np.unique(ids[frames.depth.numpy() > 0]):
        corners, seen = mesh.triangles[owners == instance].reshape(-1, 3), points[ids == instance]
        assert ((seen > corners.min(0) - 0.03) & (seen < corners.max(0) + 0.03)).all(1).mean() > 0.9


def test_labels_name_every_id_and_a_colour_with_no_name_is_unknown(backend, generated, tmp_path):
    scene = shutil.copytree(generated.parent, tmp_path / "house") / generated.name
    text = scene.with_suffix(".semantic.txt")
    text.write_text("".join(line for line in text.read_text().splitlines(True) if '"floor"' not in line))
    poses = poses_in(backend, generated, 8)
    whole, cut = (backend.render([path] * 8, *poses, SMALL, semantic=True).semantic for path in (generated, scene))
    labels = backend.labels(generated)
    assert labels == {key: instance.category for key, instance in read_instances(generated).items()}
    assert set(whole.unique().tolist()) <= {0, *labels} and 0 not in labels
    is_floor = torch.isin(whole, torch.tensor([key for key in labels if labels[key] == "floor"]))
    assert is_floor.any() and torch.equal(cut, whole.masked_fill(is_floor, 0))


@pytest.mark.parametrize("stated", [None, "y"])
def test_a_y_up_copy_looks_and_walks_the_same(sim, backend, scene, recorded, tmp_path, stated):
    turned = trimesh.load_scene(scene).apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))
    turned.export(tmp_path / "phone.glb")
    with closing(open_backend(sim, up=stated)) as other:
        depth = render_recorded(other, tmp_path / "phone.glb", recorded[0]).depth
        area = other.pathfinder(tmp_path / "phone.glb", IMAGENAV_BODY).area
    assert torch.isclose(depth, render_recorded(backend, scene, recorded[0]).depth, atol=0.005).float().mean() > 0.995
    assert area == pytest.approx(backend.pathfinder(scene, IMAGENAV_BODY).area, rel=0.01)


def test_bad_input_is_refused_in_one_line_and_does_no_harm(backend, scene, tmp_path):
    (tmp_path / "cut.glb").write_bytes(scene.read_bytes()[:5000])
    eye = [[1.0, 1.0, 1.0]]
    for named, call in {
        "missing.glb": lambda: backend.render([tmp_path / "missing.glb"], eye, [0], None, SMALL),
        "cut.glb": lambda: backend.render([tmp_path / "cut.glb"], eye, [0], None, SMALL),
        "absent.glb": lambda: backend.pathfinder(tmp_path / "absent.glb", IMAGENAV_BODY),
        "semantic": lambda: backend.render([scene], eye, [0], None, SMALL, semantic=True),
        "house.glb has no": lambda: backend.labels(scene),
        "yaws": lambda: backend.render([scene], eye, [np.nan], None, SMALL),
        "2 scenes": lambda: backend.render([scene, scene], eye, [0], None, SMALL),
        "fewer": lambda: backend.render([scene] * 50_000, eye * 50_000, 0, None, Camera(16_000, 16_000, 90.0)),
        "hfov": lambda: backend.render([scene], eye, [0], None, Camera(8, 8, 180.0)),
        "shape": lambda: backend.pathfinder(scene, IMAGENAV_BODY).snap(np.zeros((3, 2))),
    }.items():
        with pytest.raises(OvrlError, match=named) as refusal:
            call()
        assert "\n" not in str(refusal.value)
    assert backend.render([scene], *poses_in(backend, scene, 1), SMALL).rgb.any()


@for_both_bodies
def test_navmesh_queries_are_the_recorded_ones(backend, scene, house, task, body):
    finder, truth = backend.pathfinder(scene, body), np.load(house / f"{task}-queries.npz")
    assert finder.area == pytest.approx(truth["area"], rel=1e-3)
    assert np.mean(finder.is_navigable(truth["probes"]) == truth["navigable"]) > 0.99
    for name, answers in {
        "distance": finder.distance(truth["starts"], truth["goals"]),
        "slide": finder.step(truth["step_from"], truth["step_to"], sliding=True),
        "no_slide": finder.step(truth["step_from"], truth["step_to"], sliding=False),
        "snapped": finder.snap(truth["probes"]),
        "clearance": finder.clearance(truth["step_from"]),
    }.items():
        assert (answers.dtype, answers.shape) == (np.float32, truth[name].shape)
        assert np.isclose(answers, truth[name], rtol=0, atol=1e-3, equal_nan=True).mean() > 0.99, name
    assert sorted(path.name for path in scene.parent.iterdir()) == ["house.glb", "house.navmesh"]


@for_both_bodies
def test_recorded_actions_lead_where_they_led(backend, scene, house, task, body):
    walks = json.loads((house / f"{task}-walks.json").read_text())["random"]
    finder, pose = backend.pathfinder(scene, body), ([w["start"] for w in walks], [w["yaw"] for w in walks], [0] * 8)
    for step in range(80):
        *pose, _ = move(finder, *pose, [walk["actions"][step] for walk in walks], body.sliding, sticky_walls=True)
        np.testing.assert_allclose(pose[0], [walk["positions"][step] for walk in walks], atol=0.01)


def test_a_path_is_as_long_as_its_distance(backend, scene):
    finder = backend.pathfinder(scene, IMAGENAV_BODY)
    starts, goals = finder.random_points(40, np.random.default_rng(1)).reshape(2, 20, 3)
    distances = finder.distance(starts, goals)
    assert np.isfinite(distances).sum() > 10
    for start, goal, distance in zip(starts, goals, distances, strict=True):
        corners = finder.path(start, goal)
        length = np.inf if corners is None else np.linalg.norm(np.diff(corners, axis=0), axis=1).sum()
        assert length == pytest.approx(distance, abs=1e-3)


def test_a_goal_set_gives_the_nearest_goal_in_any_order(backend, scene):
    finder, rng = backend.pathfinder(scene, OBJECTNAV_BODY), np.random.default_rng(2)
    starts, goals = finder.random_points(60, rng), np.concatenate([finder.random_points(12, rng), FAR_AWAY])
    goal_set = finder.goal_set(goals)
    distances = goal_set.distance(starts)
    np.testing.assert_allclose(goal_set.points, goals)
    np.testing.assert_allclose(distances, [finder.distance([start], goals).min() for start in starts], atol=1e-3)
    np.testing.assert_array_equal(goal_set.distance(starts[::-1])[::-1], distances)


def test_points_far_from_the_navmesh_have_no_answer(backend, scene):
    finder = backend.pathfinder(scene, IMAGENAV_BODY)
    inside = finder.random_points(1, np.random.default_rng(0))
    assert np.isnan(finder.snap(FAR_AWAY)).all() and not finder.is_navigable(FAR_AWAY).any()
    assert finder.distance(inside, FAR_AWAY) == finder.goal_set(FAR_AWAY).distance(inside) == np.inf
    assert finder.path(inside[0], FAR_AWAY[0]) is None
    np.testing.assert_array_equal(finder.step(inside, FAR_AWAY), inside)


def test_random_points_are_navigable_and_decided_by_the_generator(backend, scene):
    finder = backend.pathfinder(scene, IMAGENAV_BODY)
    first, other, again = (finder.random_points(200, np.random.default_rng(seed)) for seed in (0, 1, 0))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert finder.is_navigable(first).all()
    assert trimesh.triangles.area(finder.triangles).sum() == pytest.approx(finder.area, rel=1e-4)
