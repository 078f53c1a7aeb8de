"""The habitat-sim back end's processes, and habitat-sim's reading of the files that ovrl writes."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import psutil
import pytest
import torch
import trimesh
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.navmesh.mesh import NavMesh
from ovrl.scenes.reading import read_mesh
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY, Camera, open_backend
from ovrl.sim.habitat.agreement import compare_backends
from ovrl.sim.habitat.backend import HabitatBackend, check_habitat
from ovrl_collect.houses.writing import write_dataset_config, write_house

needs_habitat = pytest.mark.skipif(not find_spec("habitat_sim"), reason="habitat-sim is not installed")
SMALL = Camera(32, 24, 90.0)
EYE = [[5.0, 1.25, 5.0]]


@pytest.fixture(scope="module")
def backend():
    with closing(HabitatBackend(workers=2)) as opened:
        yield opened


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    root = tmp_path_factory.mktemp("houses")
    write_dataset_config(root, ["train"])
    return write_house(root / "train" / "00000-house", seed=3, rooms=3)


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "ovrl.sim.habitat.worker" in child.cmdline()]


def colour_in(backend, scenes):
    frames = backend.render(scenes, [[0, 0, 0]] * len(scenes), 0, None, SMALL)
    return frames.rgb[:, 12, 16, 0].tolist()


def wall(x=0.0):
    """Faces a camera at the origin, in a Z-up file."""
    corners = [[x - 9, 2, -9], [x + 9, 2, -9], [x + 9, 2, 9], [x - 9, 2, 9]]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]], process=False)


def textured_wall(texels):
    mesh = wall()
    material = trimesh.visual.material.SimpleMaterial(Image.fromarray(np.uint8([texels])), diffuse=[255] * 4)
    mesh.visual = trimesh.visual.TextureVisuals([[0, 0], [1, 0], [1, 1], [0, 1]], material)
    return mesh


def write_wall(path, red):
    textured_wall([[red, 0, 0]]).export(path)
    return path


def test_without_habitat_sim_the_error_names_the_guide_and_the_embedded_simulator(monkeypatch):
    monkeypatch.setitem(sys.modules, "habitat_sim", None)
    with pytest.raises(OvrlError, match=r"cannot be imported.*habitat-sim#installation.*SIM=embedded"):
        open_backend("habitat")


@needs_habitat
def test_without_egl_the_error_says_so(monkeypatch, tmp_path):
    assert check_habitat()[0].isdigit()
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", str(tmp_path / "no-driver.json"))
    with pytest.raises(OvrlError, match=r"could not start \(exit status 1: .*EGL.*SIM=embedded"):
        check_habitat()


@needs_habitat
def test_many_scenes_pass_through_few_workers(tmp_path):
    scenes = [write_wall(tmp_path / f"{red}.glb", red) for red in range(10, 210, 10)]
    others = workers()
    with closing(HabitatBackend(up="z", workers=2)) as backend:
        for first in [*range(0, 18, 2), 0]:
            assert colour_in(backend, scenes[first : first + 3]) == [10 * (first + n) for n in (1, 2, 3)]
        assert len(workers()) == len(others) + 2
    assert workers() == others


@needs_habitat
def test_other_formats_keep_their_colours_or_are_refused(tmp_path):
    coloured = wall()
    coloured.visual.vertex_colors = [70, 0, 0, 255]
    with closing(HabitatBackend(up="z", workers=1)) as backend:
        coloured.export(tmp_path / "coloured.ply")
        assert colour_in(backend, [write_wall(tmp_path / "textured.obj", 60), tmp_path / "coloured.ply"]) == [60, 70]
        coloured.export(tmp_path / "bare.obj")
        (tmp_path / "half.obj").write_text(
            (tmp_path / "bare.obj").read_text() + (tmp_path / "textured.obj").read_text()
        )
        for name in ("bare.obj", "half.obj"):
            with pytest.raises(OvrlError, match=f"{name} has faces with no material"):
                colour_in(backend, [tmp_path / name])


@needs_habitat
@pytest.mark.parametrize("name", ["half.glb", "half.gltf", "bare.glb"])
def test_gltf_surfaces_with_no_material_keep_their_colours(tmp_path, name):
    left, right = textured_wall([[60, 0, 0]]).apply_translation([-9, 0, 0]), wall(9)
    right.visual.vertex_colors = [70, 0, 0, 255]
    (folder := tmp_path / "Zoë's 100% scans").mkdir()
    trimesh.Scene([left, right] if "half" in name else [right]).export(folder / name)
    with closing(HabitatBackend(up="z")) as backend:
        reds = backend.render([folder / name], [0, 0, 0], 0, None, SMALL).rgb[0, 12, [4, 28], 0]
        assert reds.tolist() == [60 * ("half" in name), 70]


@needs_habitat
def test_a_scaled_scene_is_refused(backend, tmp_path):
    (tmp_path / "wall.stage_config.json").write_text('{"up": [0, 0, 1], "scale": [0.5, 0.5, 0.5]}')
    with pytest.raises(OvrlError, match=r"wall\.glb is scaled"):
        backend.pathfinder(write_wall(tmp_path / "wall.glb", 50), IMAGENAV_BODY)


@needs_habitat
def test_a_killed_worker_is_reported_with_its_scene_and_replaced(house):
    others, scene = workers(), house / "house.glb"
    with closing(HabitatBackend()) as backend:
        before = backend.render([scene], EYE, 0, None, SMALL).rgb
        (worker,) = set(workers()) - set(others)
        worker.send_signal(signal.SIGTERM)  # as pre-emption does
        assert torch.equal(backend.render([scene], EYE, 0, None, SMALL).rgb, before)
        worker.kill()
        with pytest.raises(OvrlError, match=r"failed on .*house\.glb \(signal 9"):
            backend.render([scene], EYE, 0, None, SMALL)
        assert torch.equal(backend.render([scene], EYE, 0, None, SMALL).rgb, before)


@needs_habitat
def test_a_workers_traceback_reaches_the_user_with_the_scene_at_fault(tmp_path, capsys):
    good, other = write_wall(tmp_path / "good.glb", 50), write_wall(tmp_path / "other.glb", 60)
    (bad := tmp_path / "bad.glb").write_bytes(good.read_bytes().replace(b'"mesh":0', b'"mesh":7'))
    with closing(HabitatBackend(up="z", workers=1)) as backend:
        with pytest.raises(OvrlError, match=r"failed on .*bad\.glb \(exit status 1") as failure:
            colour_in(backend, [good, bad, other])
        assert "\n" not in str(failure.value)
        assert "habitat-sim: Traceback" in capsys.readouterr().err
        assert colour_in(backend, [other, good]) == [60, 50]


@needs_habitat
def test_a_scene_with_no_floor_is_refused_and_the_next_is_baked(tmp_path, house):
    with closing(HabitatBackend(up="z")) as backend:
        with pytest.raises(OvrlError, match=r"wall\.glb.*no navmesh could be built"):
            backend.pathfinder(write_wall(tmp_path / "wall.glb", 50), IMAGENAV_BODY)
        assert backend.pathfinder(house / "house.glb", OBJECTNAV_BODY).area == pytest.approx(151.558, abs=1e-3)


@needs_habitat
def test_workers_end_with_a_killed_parent_whose_script_has_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from ovrl.sim.backend import open_backend\nsim = open_backend('habitat')\nsim.check()\nprint()\ninput()\n"
    )
    with subprocess.Popen([sys.executable, "-u", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (worker,) = workers(parent.pid)
        parent.kill()
    assert not psutil.wait_procs([worker], timeout=30)[1]


@needs_habitat
def test_a_rebuilt_navmesh_is_habitats_own_and_is_cached(house, tmp_path, monkeypatch):
    monkeypatch.setenv("OVRL_CACHE", os.path.relpath(tmp_path))
    with closing(HabitatBackend()) as backend:
        backend.pathfinder(house / "house.glb", OBJECTNAV_BODY)
    (cached,) = tmp_path.glob("habitat-navmeshes/*")
    assert NavMesh.load(cached).triangles.tolist() == NavMesh.load(house / "objectnav.navmesh").triangles.tolist()
    others = workers()
    with closing(HabitatBackend()) as backend:
        backend.pathfinder(house / "house.glb", OBJECTNAV_BODY)
        assert workers() == others


@needs_habitat
@pytest.mark.parametrize("version", [1, 2])
def test_it_opens_our_baked_navmeshes(generated, tmp_path, version):
    from ovrl.sim.habitat.pathfinder import HabitatPathfinder

    ours = NavMesh.bake(read_mesh(generated, textures=False), OBJECTNAV_BODY.height, OBJECTNAV_BODY.radius)
    ours.save(tmp_path / "ours.navmesh", version)
    theirs = HabitatPathfinder(tmp_path / "ours.navmesh")
    starts, goals = ours.random_points(400, np.random.default_rng(0)).reshape(2, -1, 3)
    assert theirs.area == pytest.approx(ours.area, rel=1e-5)
    assert theirs.is_navigable(starts).all()
    np.testing.assert_allclose(theirs.distance(starts, goals), ours.distance(starts, goals), atol=1e-3)


PLAIN_HABITAT = """
import sys, habitat_sim, numpy
config, specs = habitat_sim.SimulatorConfiguration(), []
config.scene_dataset_config_file, config.scene_id, out = sys.argv[1:]
config.gpu_device_id = -1
for kind in ("COLOR", "DEPTH", "SEMANTIC"):
    specs.append(spec := habitat_sim.CameraSensorSpec())
    spec.uuid, spec.sensor_type, spec.resolution = kind, getattr(habitat_sim.SensorType, kind), [24, 32]
agent = habitat_sim.AgentConfiguration(sensor_specifications=specs)
with habitat_sim.Simulator(habitat_sim.Configuration(config, [agent])) as sim:
    sim.agents[0].set_state(habitat_sim.AgentState(sim.pathfinder.get_random_navigable_point()))
    names = [item.category.name() for item in sim.semantic_scene.objects]
    numpy.savez(out, eye=sim.agents[0].state.position + [0, 1.5, 0], names=names, **sim.get_sensor_observations())
"""


@needs_habitat
def test_plain_habitat_sim_opens_a_generated_house_and_sees_what_the_back_end_sees(backend, generated, tmp_path):
    (config,) = generated.parents[2].glob("*.scene_dataset_config.json")
    subprocess.run([sys.executable, "-c", PLAIN_HABITAT, config, generated, tmp_path / "seen.npz"], check=True)
    plain = np.load(tmp_path / "seen.npz")
    frames = backend.render([generated], [plain["eye"]], 0, None, SMALL, depth=True, semantic=True)
    assert {"wall", "floor"} <= set(plain["names"]) and plain["SEMANTIC"].all()
    np.testing.assert_array_equal(frames.rgb[0], plain["COLOR"][..., :3])
    np.testing.assert_array_equal(frames.semantic[0], plain["SEMANTIC"])
    np.testing.assert_allclose(frames.depth[0], plain["DEPTH"], rtol=1e-4)


@needs_habitat
def test_hm3d_semantic_textures_give_the_same_ids_on_both_back_ends(tmp_path):
    scene, painted = write_wall(tmp_path / "scan.basis.glb", 50), textured_wall([[200, 10, 30], [5, 90, 160]])
    painted.visual.vertex_attributes["color"] = np.uint8([[200, 10, 30, 255]] * 4)
    painted.export(tmp_path / "scan.semantic.glb")
    (tmp_path / "scan.semantic.txt").write_text('HM3D Semantic Annotations\n1,C80A1E,"bed",1\n2,055AA0,"sofa",1\n')
    for sim in ("habitat", "embedded"):
        with closing(open_backend(sim, up="z")) as backend:
            ids = backend.render([scene], [0, 0, 0], 0, None, SMALL, semantic=True).semantic[0]
        assert (ids[:, :16] == 1).all() and (ids[:, 16:] == 2).all(), sim


@needs_habitat
def test_the_back_ends_agree_on_a_generated_house(generated):
    agreement = compare_backends(generated)
    assert agreement.close, agreement
    assert [label for label, _ in agreement.rows()] == ["frames", "depth", "distances", "steps"]


@needs_habitat
def test_the_back_ends_agree_on_a_phone_scan(shared, tmp_path):
    agreement = compare_backends(shutil.copy(shared / "samples" / "scenes" / "polycam-room.glb", tmp_path))
    assert agreement.close, agreement


@needs_habitat
@pytest.mark.gpu
def test_frames_arrive_on_the_last_gpu(backend, house):
    device = f"cuda:{torch.cuda.device_count() - 1}"
    with closing(HabitatBackend(device)) as on_gpu:
        frames = on_gpu.render([house / "house.glb"], EYE, 0, None, SMALL, depth=True)
    expected = backend.render([house / "house.glb"], EYE, 0, None, SMALL, depth=True)
    assert frames.rgb.device == torch.device(device)
    assert torch.isclose(frames.depth.cpu(), expected.depth, atol=0.01).float().mean() > 0.99
