"""The Triton kernel against the CPU's. Triton chooses its interpreter on import, so that runs in its own process."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.render.frames import camera_axes, render
from ovrl.render.gpu import LAUNCH_OPTIONS
from ovrl.render.scene import load_scene, prepare_scene
from ovrl.render.toolchain import check_triton
from ovrl.scenes.mesh import Texture, Wrap
from ovrl_collect.houses.glb import Primitive, encode_glb

triton = pytest.importorskip("triton")

INTERPRET = """
import pickle, sys, numpy, torch
from ovrl.render.gpu import launch
from ovrl.render.scene import Scene, load_scene
from ovrl.sim.backend import Frames
numpy.seterr(all="ignore")
scenes, cameras, step, shape = pickle.load(sys.stdin.buffer)
scenes[0] = Scene(numpy.memmap(sys.argv[1], numpy.int32, "r"))
rgb, depth = torch.full((*shape, 3), 7, dtype=torch.uint8), torch.full(shape, 7.0)
launch(scenes, cameras, step, Frames(rgb, depth))
labelled = Frames(rgb[:2].clone(), None, depth[:2].int() + 7)
launch([load_scene(path, "y") for path in sys.argv[2:]], cameras[:2], step, labelled)
pickle.dump((rgb.numpy(), depth.numpy(), labelled.semantic.numpy()), sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def views(house_scene, picture, soup):
    """Scenes, eyes, yaws and pitches that reach every branch of the kernels."""
    rng = np.random.default_rng(0)
    plain = Texture(21, 12, [rng.integers(0, 256, (12, 21, 4), np.uint8)])
    levels = [rng.integers(0, 256, (blocks, blocks, 8), np.uint8) for blocks in (4, 2, 1)]
    compressed = Texture(14, 14, levels, compressed=True, flipped=True)
    beyond = ((-0.7, -0.4), (1.6, 1.3))
    a, b = [0.1, 0.2, -1.3], [-0.3, 0.7, -2.1]
    meshes = [
        picture(plain, beyond, wrap=(Wrap.REPEAT, Wrap.MIRROR), colour=(2, 1, 0.5)),
        picture(plain, beyond, wrap=(Wrap.CLAMP, Wrap.REPEAT), nearest=True, mipmaps=False),
        picture(compressed, beyond, rng.integers(0, 256, (4, 3)), wrap=(Wrap.MIRROR, Wrap.CLAMP)),
        replace(picture(plain), uvs=np.full((2, 3, 2), np.nan, np.float32)),
        soup([[a, a, a], [a, b, b], [a, a, b]]),
    ]
    scenes = [*map(prepare_scene, meshes), house_scene, house_scene]
    eyes = np.array([[0.1, 0.05, 0.1]] * 3 + [[0, 0, 0]] * 2 + [[4, 1.25, 3], [8, 4.15, 6]])
    return scenes, eyes, np.array([0.2, -0.2, 0.1, 0, 0, 0, 2]), np.array([0.1, 0, -0.2, 0, 0, 0, -0.5])


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Two scenes of two instances. The first has its ids by triangle; the second's semantic mesh is further away."""
    folder = tmp_path_factory.mktemp("labelled")
    corners = np.float32([[-1, 1, -2], [-1, -1, -2], [1, -1, -2], [-1, 1, -2], [1, -1, -2], [1, 1, -2]])
    colours, faces = np.float32([[1, 0, 0]] * 3 + [[0, 1, 0]] * 3), np.arange(6).reshape(2, 3)
    for name, scale in (("same", 1), ("other", 2)):
        for suffix, points in ((".glb", corners), (".semantic.glb", scale * corners)):
            primitive = Primitive({"POSITION": points, "COLOR_0": colours}, faces)
            (folder / f"{name}{suffix}").write_bytes(encode_glb([primitive], "test"))
        (folder / f"{name}.semantic.txt").write_text('HM3D Semantic Annotations\n1,FF0000,"a",0\n300,00FF00,"b",0\n')
    return [folder / "same.glb", folder / "other.glb"]


def assert_equal_frames(rgb, depth, expected, share):
    assert np.mean(np.abs(rgb.astype(int) - expected.rgb.numpy()).max(-1) <= 1) >= share
    assert np.isclose(depth, expected.depth, rtol=1e-4).mean() >= share


def test_the_interpreted_kernel_equals_the_cpu_kernel(views, labelled, move_texels_far):
    scenes, *poses = views
    far = move_texels_far(scenes[0]).words.filename
    width, height, hfov = 11, 7, 70
    job = scenes, camera_axes(*poses), 2 * np.tan(np.radians(hfov / 2)).item() / width, (len(scenes), height, width)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    command = [sys.executable, "-c", INTERPRET, far, *labelled]
    rgb, depth, ids = pickle.loads(subprocess.check_output(command, input=pickle.dumps(job), env=environment))
    assert_equal_frames(rgb, depth, render(*views, width, height, hfov, depth=True), share=1)
    expected = render(load_scene(labelled[0], "y"), *(each[0] for each in poses), width, height, hfov, semantic=True)
    assert np.array_equal(ids[0], expected.semantic[0]) and set(ids[0].flat) == {0, 1, 300}
    assert not ids[1].any()


def test_the_kernel_compiles_for_an_h100(tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from ovrl.render.gpu_kernel import render_tile

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kinds = "*i64", "*i32", "i32", "i32", "fp32", "*u8", "*fp32", "*i32", "constexpr", "constexpr"
    source = triton.compiler.ASTSource(
        render_tile, dict(zip(render_tile.arg_names, kinds, strict=True)), {"WITH_DEPTH": True, "WITH_IDS": True}
    )
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), LAUNCH_OPTIONS)
    assert kernel.asm["cubin"].startswith(b"\x7fELF")
    assert ".f64" not in kernel.asm["ptx"]


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(1, 1), (128, 128), (333, 251)])
def test_the_gpu_equals_the_cpu(views, size):
    frames = render(*views, *size, depth=True, device="cuda")
    assert frames.rgb.is_cuda
    assert_equal_frames(frames.rgb.cpu().numpy(), frames.depth.cpu().numpy(), render(*views, *size, depth=True), 0.999)
    assert torch.equal(render(*views, *size, device="cuda").rgb, frames.rgb)


@pytest.mark.gpu
def test_the_gpu_labels_as_the_cpu_does(labelled):
    view = [load_scene(path, "y") for path in labelled], np.zeros((2, 3)), 0.2
    on_gpu, on_cpu = (render(*view, semantic=True, device=device).semantic.cpu() for device in ("cuda", "cpu"))
    assert (on_gpu == on_cpu).float().mean() >= 0.999


def test_a_missing_compiler_is_named_with_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(OvrlError, match="build-essential"):
        check_triton.__wrapped__()


def test_a_missing_header_is_named_with_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr("sysconfig.get_path", lambda *names: tmp_path)
    with pytest.raises(OvrlError, match=r"Python\.h.*python3\.\d+-dev"):
        check_triton.__wrapped__()
