import gzip
import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from ovrl.cli import main
from ovrl.diagnose.card import check_card, render_card
from ovrl.errors import OvrlError

SCENES = Path("data/scene_datasets")


@pytest.fixture
def doctor(capsys):
    """Run the command; return its lines by status. It must fail exactly when something is marked FIX."""

    def run(*options):
        try:
            main(["doctor", *options])
            failed = False
        except SystemExit as stop:
            failed = bool(stop.code)
        lines = capsys.readouterr().out.splitlines()
        found = {status: [line for line in lines if line.startswith(status)] for status in ("ok", "note", "FIX")}
        assert failed == bool(found["FIX"])
        return {status: "\n".join(lines) for status, lines in found.items()}

    return run


def test_a_machine_without_data_needs_no_fix(doctor):
    found = doctor()
    assert not found["FIX"] and "renders the test frame correctly" in found["ok"] and "none in data" in found["note"]
    assert not any(Path().iterdir())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_card_catches_a_wrong_frame(device):
    frames = render_card("embedded", device)
    check_card(frames)
    for wrong in (
        {"rgb": frames.rgb.flip(1)},
        {"rgb": frames.rgb.flip(3)},
        {"rgb": 0 * frames.rgb},
        {"depth": 2 * frames.depth},
    ):
        with pytest.raises(OvrlError, match="pixels are wrong"):
            check_card(replace(frames, **wrong))


def test_a_partial_download_is_counted_and_its_episodes_are_matched(doctor, copy_house):
    copy_house(SCENES / "gibson" / "Denmark.glb")
    for split, scene in (("val", "Denmark"), ("train", "Adrian")):
        episode = {"episode_id": 0, "scene_id": f"{SCENES}/gibson/{scene}.glb", "goals": [{"position": [1, 0, 0]}]}
        episode |= {"start_position": [0, 0, 0], "start_rotation": [0, 0, 0, 1]}
        (folder := Path("data/datasets/imagenav/gibson", split)).mkdir(parents=True)
        (folder / f"{scene}.json.gz").write_bytes(gzip.compress(json.dumps([episode]).encode()))
    found = doctor()
    assert not found["FIX"]
    assert "Denmark renders: Z up" in found["ok"] and "Denmark.json.gz is readable" in found["ok"]
    assert "0 of 72 train and 1 of 14 val" in found["note"] and "Adrian.glb, which is missing" in found["note"]


def test_every_broken_file_is_named_with_its_cause(doctor, copy_house):
    gibson = SCENES / "gibson"
    for name in ("Adrian", "Beach", "Denmark", "Eudora"):
        copy_house(gibson / f"{name}.glb")
    (gibson / "Adrian.glb").write_bytes((gibson / "Adrian.glb").read_bytes()[:50_000])
    (gibson / "Beach.navmesh").write_text("version https://git-lfs.github.com/spec/v1\n")
    (gibson / "Eudora.semantic.txt").write_text("HM3D Semantic Annotations\n")
    (SCENES / "hm3d").symlink_to("unmounted")
    copy_house(SCENES / "download" / "00800-abc" / "abc.basis.glb")

    found = doctor()

    for words in ("Adrian.glb is truncated", "Beach.navmesh is a Git LFS", "Eudora.semantic.glb", "links to unmounted"):
        assert words in found["FIX"]
    assert "link the dataset to data/scene_datasets/hm3d" in found["FIX"]
    assert "Denmark renders" in found["ok"]


def test_a_users_scan_with_the_wrong_up_axis(doctor, copy_house):
    copy_house(Path("scans/flat.glb"))
    assert "flat renders" in doctor("--scenes", "scans")["ok"]
    assert "flat.navmesh" in doctor("--scenes", "scans", "--up", "y")["FIX"]
    assert "does not exist" in doctor("--scenes", "scams")["FIX"]


def test_an_unusable_cache_and_a_full_disk(doctor, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("OVRL_CACHE", "file/cache")
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**8))
    fixes = doctor()["FIX"]
    assert "set OVRL_CACHE" in fixes and "runs has 0.1 GB free" in fixes


def test_habitat_sim_is_tested_when_asked_for(doctor, copy_house):
    found = doctor("--sim", "habitat", "--scenes", str(copy_house(Path("flat.glb"))))
    if find_spec("habitat_sim"):
        assert not found["FIX"] and "the simulators agree on flat" in found["ok"]
    else:
        assert "habitat-sim cannot be imported" in found["FIX"]
