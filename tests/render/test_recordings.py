"""Frames against those that habitat-sim rendered."""

import json

import numpy as np
from PIL import Image

from ovrl.render.frames import render
from ovrl.render.scene import load_scene


def assert_matches(scene, folder, decibels):
    frames = json.loads((folder / "frames.json").read_text())
    assert frames
    for frame in frames:
        lens = frame["width"], frame["height"], frame["hfov"]
        ours = render(scene, frame["eye"], frame["yaw"], frame["pitch"], *lens, depth=True)
        rgb = np.asarray(Image.open(folder / f"{frame['name']}-rgb.png").convert("RGB"), float)
        depth = np.asarray(Image.open(folder / f"{frame['name']}-depth.png")) / 1000
        assert 10 * np.log10(255**2 / np.mean((ours.rgb[0].numpy() - rgb) ** 2)) >= decibels, frame["name"]
        assert np.mean(np.abs(ours.depth[0].numpy() - depth) <= 0.01) >= 0.99, frame["name"]


def test_house(house, house_scene):
    assert_matches(house_scene, house, 40)


def test_phone_scan(shared):
    scene = load_scene(shared / "samples/scenes/polycam-room.glb", cache=False)
    assert_matches(scene, shared / "habitat-truth/polycam-room", 40)


def test_basis_textures_stay_compressed(shared):
    scene = load_scene(shared / "samples/basis/ycb_cracker_box.basis.glb", "z", cache=False)
    assert_matches(scene, shared / "habitat-truth/ycb_cracker_box", 32)
    assert scene.nbytes < 4096**2  # under a byte a texel


def test_van_gogh_room_depth(shared):
    folder = shared / "samples/van-gogh-room"
    recorded = np.load(folder / "depth_sensor.npy")
    state = json.loads((folder / "state.json").read_text())
    yaw = 2 * np.arctan2(state["rot"][1], state["rot"][3])
    # habitat-sim's test takes one step forward from this state, then looks from 1.5 m up.
    eye = np.add(state["pos"], [-0.25 * np.sin(yaw), 1.5, -0.25 * np.cos(yaw)])
    scene = load_scene(folder / "van-gogh-room.mesh.ply", "z", cache=False)
    depth = render(scene, eye, yaw, width=640, height=480, depth=True).depth[0].numpy()
    assert np.mean(np.abs(depth - recorded) <= 0.01) >= 0.99
