"""What the shards hold."""

import io
from collections import Counter
from contextlib import closing
from itertools import groupby, islice

import numpy as np
import pytest
import webdataset
from PIL import Image

import ovrl
from ovrl.errors import OvrlError
from ovrl.runs.metrics import read_metrics
from ovrl.shards.manifest import Manifest
from ovrl.sim.backend import IMAGENAV_BODY, Action, open_backend
from ovrl.sim.motion import move
from ovrl_collect.hgsp import jpegs
from ovrl_collect.hgsp.walks import PAPER_RULE, walks


@pytest.fixture(scope="module")
def pathfinder(scenes):
    with closing(open_backend()) as backend:
        yield backend.pathfinder(scenes / "first.glb", IMAGENAV_BODY)


def pillow_default(rgb):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG")
    return file.getvalue()


def test_the_stock_reader_finds_the_exact_total(undisturbed):
    manifest = Manifest.load(undisturbed)
    urls = sorted(map(str, undisturbed.glob("*.tar")))
    samples = list(webdataset.WebDataset(urls, shardshuffle=False).decode("pil"))
    assert len({sample["__key__"] for sample in samples}) == len(samples) == manifest.frames == 2 * 1663
    assert Counter(sample["json"]["scene"] for sample in samples) == {"first": 1663, "second": 1663}
    assert {sample["jpg"].size for sample in samples} == {(32, 32)}
    assert set(samples[0]["json"]) == {"scene", "trajectory", "step", "pose", "action"}
    assert (manifest.name, manifest.settings["preset"], manifest.shortened_scenes) == ("frames", "custom", {})
    assert read_metrics(undisturbed)[-1]["step"] == manifest.frames + manifest.held_out_frames
    assert np.asarray(Image.open(undisturbed / "contact-sheet.jpg")).std() > 10


def test_each_pose_renders_its_frame_again(collect, scenes, undisturbed):
    manifest = Manifest.load(undisturbed)
    stored, labels = zip(*collect.samples(undisturbed, manifest.shards + manifest.held_out), strict=True)
    eyes = np.array([label["pose"]["position"] for label in labels]) + np.array([0, 1.25, 0])
    yaws = [label["pose"]["yaw"] for label in labels]
    frames = ovrl.render(ovrl.load_scene(scenes / "first.glb"), eyes, yaws, width=32, height=32, hfov=90)
    assert tuple(map(pillow_default, frames.rgb.numpy())) == stored


def test_each_action_leads_to_the_next_pose(collect, undisturbed, pathfinder):
    labels = [label for _, label in collect.samples(undisturbed, Manifest.load(undisturbed).shards)]
    runs = [list(run) for _, run in groupby(labels, key=lambda label: (label["scene"], label["trajectory"]))]
    assert len(runs) == len({(label["scene"], label["trajectory"]) for label in labels})
    assert all([label["step"] for label in run] == list(range(len(run))) for run in runs)

    positions, yaws = (np.array([label["pose"][name] for label in labels]) for name in ("position", "yaw"))
    actions = np.array([label["action"] for label in labels])
    later = np.flatnonzero([label["step"] for label in labels])
    moved = move(pathfinder, positions[later - 1], yaws[later - 1], np.zeros(len(later)), actions[later], sliding=True)
    np.testing.assert_allclose(moved.positions, positions[later], atol=1e-5)
    np.testing.assert_allclose(np.exp(1j * moved.yaws), np.exp(1j * yaws[later]), atol=1e-5)
    assert set(actions) == {Action.MOVE_FORWARD, Action.TURN_LEFT, Action.TURN_RIGHT}


def test_walks_keep_the_papers_rule_in_a_house(pathfinder):
    found, rules = zip(*islice(walks(pathfinder, np.random.default_rng(0)), 60), strict=True)
    metres = pathfinder.distance([walk.positions[0] for walk in found], [walk.positions[-1] for walk in found])
    assert set(rules) == {PAPER_RULE}
    assert all(16 <= len(walk.actions) <= 500 for walk in found)
    assert metres.min() > 4 - 0.5 and np.mean(metres > 6 - 0.5) > 0.75  # less one step and the goal's radius


def test_the_search_ends_when_no_rule_can_be_met(collect, add_room, tmp_path, monkeypatch):
    monkeypatch.setattr("ovrl_collect.hgsp.walks.RULES", (PAPER_RULE,))
    with pytest.raises(OvrlError, match="cannot use room: it has no room for a walk of 4 m"):
        collect(add_room(tmp_path / "room.glb", side=2.4), tmp_path / "out", "--up", "z")


def test_held_out_trajectories_are_not_training_ones(collect, undisturbed):
    manifest = Manifest.load(undisturbed)
    training, held_out = (
        {str(label["pose"]) for _, label in collect.samples(undisturbed, shards)}
        for shards in (manifest.shards, manifest.held_out)
    )
    assert (manifest.held_out_source, manifest.held_out_frames) == ("separate trajectories", 166)
    assert training.isdisjoint(held_out)


def test_the_seed_decides_the_frames(collect, scenes, tmp_path):
    first, second = (collect(scenes, tmp_path / str(seed), "--frames", 40, "--seed", seed) for seed in (0, 1))
    assert {shard.hash for shard in first.shards}.isdisjoint(shard.hash for shard in second.shards)


def test_batches_do_not_change_the_bytes(collect, scenes, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setattr(jpegs, "BATCH_PIXELS", 37 * 32 * 32)
    collect(scenes, tmp_path)
    assert collect.contents(tmp_path) == collect.contents(undisturbed)


def test_gibsons_validation_scenes_are_only_held_out(collect, add_house, tmp_path):
    for name in ("Adrian", "Cantwell"):
        add_house(tmp_path / "gibson" / f"{name}.glb")
    manifest = collect(tmp_path / "gibson", tmp_path / "out", "--frames", 100)
    assert (manifest.scenes, manifest.held_out_scenes) == (["Adrian"], ["Cantwell"])
    assert manifest.held_out_source == "validation scenes"
    with pytest.raises(OvrlError, match="only validation or test scenes"):
        collect(tmp_path / "gibson" / "Cantwell.glb", tmp_path / "other")


def test_scenes_that_cannot_serve_are_listed_and_made_up_for(collect, add_house, add_room, tmp_path, capsys):
    folder = tmp_path / "scans"
    add_house(folder / "house.glb")
    add_room(folder / "small room.glb", side=2.4)
    add_room(folder / "cupboard.glb", side=0.8)
    add_room(folder / "dark.glb", side=4, black=True)
    broken = add_house(folder / "broken.glb")
    broken.write_bytes(broken.read_bytes()[:5000])
    options = ("--frames", 501, "--up", "z", "--held_out_frames", 0)
    manifest = collect(folder, tmp_path / "out", *options)

    assert (manifest.frames, manifest.scenes) == (501, ["house", "small room"])
    assert sorted(collect.times(tmp_path / "out")) == [shard.name for shard in manifest.shards]
    assert list(manifest.shortened_scenes) == ["small room"]
    assert list(manifest.failed_scenes) == ["broken", "cupboard", "dark"]
    assert "blank" in manifest.failed_scenes["dark"]
    printed = capsys.readouterr().out
    assert all(f"{scene}: {reason}" in printed for scene, reason in manifest.failed_scenes.items())

    add_house(broken)
    assert "broken" in collect(folder, tmp_path / "out", *options).scenes
    collect(folder, tmp_path / "fresh", *options)
    assert collect.contents(tmp_path / "out") == collect.contents(tmp_path / "fresh")


def test_blank_frames_are_told_from_dim_and_partial_ones():
    frames = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    frames[0] = 0
    frames[1, 1:] = (200, 180, 150)
    frames[2, :48] = 0
    frames[3] //= 16
    assert jpegs.are_blank(frames) == [True, True, False, False, False]


def test_a_phone_scan_gives_upright_frames(collect, shared, tmp_path):
    scan = shared / "samples/scenes/polycam-room.glb"
    found = collect(scan, tmp_path / "found", "--frames", 200)
    told = collect(scan, tmp_path / "told", "--frames", 200, "--up", "y")
    assert found.shards == told.shards
    assert sum(shard.blank_frames for shard in found.shards) < 20


@pytest.mark.gpu
def test_a_gpu_gives_the_same_poses_and_nearly_the_same_frames(collect, scenes, undisturbed, tmp_path):
    manifest = collect(scenes, tmp_path, "--device", "cuda")
    pairs = zip(collect.samples(tmp_path, manifest.shards), collect.samples(undisturbed, manifest.shards), strict=True)
    for (gpu_jpeg, gpu_label), (cpu_jpeg, cpu_label) in pairs:
        gpu, cpu = (np.asarray(Image.open(io.BytesIO(jpeg)), float) for jpeg in (gpu_jpeg, cpu_jpeg))
        assert gpu_label == cpu_label and np.abs(gpu - cpu).mean() < 3
