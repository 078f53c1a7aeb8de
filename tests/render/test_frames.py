import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.render.frames import render
from ovrl.render.scene import prepare_scene
from ovrl.scenes.mesh import Material, Texture

EYES, YAWS = [[4, 1.25, 3], [8, 4.15, 6], [10, 1.25, 7]], [0.3, 2.0, 4.0]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_a_batch_of_mixed_scenes_equals_its_cameras_one_by_one(house_scene, picture):
    scenes = [house_scene, prepare_scene(picture()), house_scene]
    batch = render(scenes, EYES, YAWS, width=70, height=33, depth=True)
    for index, pose in enumerate(zip(scenes, EYES, YAWS, strict=True)):
        alone = render(*pose, width=70, height=33, depth=True)
        assert torch.equal(batch.rgb[index], alone.rgb[0])
        assert torch.equal(batch.depth[index], alone.depth[0])


def test_no_cameras(house_scene):
    frames = render(house_scene, [], [], height=8)
    assert (frames.rgb.shape, frames.depth, frames.semantic) == ((0, 8, 128, 3), None, None)


def test_poses_may_be_tensors(house_scene):
    frames = render(house_scene, torch.tensor(EYES, dtype=float, requires_grad=True), torch.tensor(YAWS, dtype=float))
    assert torch.equal(frames.rgb, render(house_scene, EYES, YAWS).rgb)


def test_threads_change_nothing_and_torch_keeps_its_count(house_scene, threads):
    threads(1)
    expected = render(house_scene, EYES, YAWS).rgb
    threads(3)
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda _: render(house_scene, EYES, YAWS).rgb, range(16)))
    assert all(torch.equal(rgb, expected) for rgb in [*results, render(house_scene, EYES, YAWS).rgb])
    assert torch.get_num_threads() == 3


def test_a_forked_worker_renders(house_scene, threads):
    threads(2)
    expected = render(house_scene, EYES, YAWS).rgb.numpy()

    def work():
        assert np.array_equal(render(house_scene, EYES, YAWS).rgb.numpy(), expected)

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_a_pickled_scene_outlives_its_original(picture):
    copy = pickle.loads(pickle.dumps(prepare_scene(picture(colour=(1, 0, 0)))))
    assert copy.address(torch.device("cpu")) == copy.words.ctypes.data
    assert render(copy, [0, 0, 0], 0).rgb[0, 0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"eyes": [[0, 0, 0], [0, np.nan, 0], [0, 0, 0]]}, r"eyes\[1\]\[1\] is nan"),
        ({"eyes": [[1e300, 0, 0]] * 3}, "eyes"),
        ({"eyes": np.zeros((3, 2))}, r"eyes has shape \(3, 2\)"),
        ({"eyes": [[0, 0, 0], [0, 0]]}, "eyes is not an array"),
        ({"yaws": [0, 1]}, "yaws has shape .* for 3 eyes"),
        ({"yaws": None}, "yaws"),
        ({"pitches": [0, 0, np.inf]}, r"pitches\[2\] is inf"),
        ({"width": 0}, "width is 0"),
        ({"width": 12.5}, "width is 12.5"),
        ({"height": 10**6}, "height is 1000000"),
        ({"hfov": 180}, "hfov is 180"),
        ({"hfov": np.nan}, "hfov is nan"),
        ({"eyes": np.zeros((10**5, 3)), "yaws": 0, "width": 16384, "height": 16384}, "render fewer"),
        ({"device": "tpu"}, "device is 'tpu'"),
        ({"device": "cuda:99"}, "torch sees"),
        ({"scene": "house.glb"}, "load_scene"),
        ({"scene": []}, "0 scenes for 3 eyes"),
        ({"semantic": True}, "house.semantic.glb"),
    ],
)
def test_bad_arguments(house_scene, change, cause):
    with pytest.raises(OvrlError, match=cause) as refusal:
        render(**{"scene": house_scene, "eyes": EYES, "yaws": YAWS} | change)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"triangles": np.zeros((0, 3, 3), np.float32)}, "0 triangles"),
        ({"triangles": np.full((2, 3, 3), np.nan, np.float32)}, "NaN"),
        ({"uvs": np.zeros((1, 3, 2), np.float32)}, "uvs have shape"),
        ({"material_ids": np.int32([0, 1])}, "a triangle names another"),
        ({"materials": [Material(0)]}, "a material names another"),
        ({"textures": [Texture(8, 8, [np.zeros((4, 8, 4), np.uint8)])]}, "levels of shape"),
        ({"textures": [Texture(8, 8, [])]}, "levels of shape"),
        ({"textures": [Texture(2**16, 1, [])]}, "resize it"),
    ],
)
def test_bad_meshes(picture, change, cause):
    with pytest.raises(OvrlError, match=cause):
        prepare_scene(replace(picture(), **change))
