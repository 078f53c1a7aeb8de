"""Reruns and refusals, in one process."""

import resource
import shutil
import subprocess
import sys

import pytest

from ovrl.errors import OvrlError
from ovrl.runs.folders import is_finished
from ovrl.shards.manifest import Manifest
from ovrl_collect.hgsp.command import main


def test_only_missing_and_damaged_shards_are_made_again(collect, scenes, undisturbed, tmp_path, capsys):
    out = shutil.copytree(undisturbed, tmp_path / "out")
    missing, truncated, flipped, unrecorded, *sound = sorted(out.glob("*.tar"))
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-10240])
    flipped.write_bytes(flipped.read_bytes().replace(b'"step": 1,', b'"step": 2,', 1))
    (out / ".progress" / unrecorded.with_suffix(".json").name).write_text("{")
    shutil.rmtree(out / "held-out")
    (out / ".00001-000.tar.1234abcd.partial").write_bytes(b"left by a killed worker")
    before = collect.times(out)

    collect(scenes, out)
    assert collect.contents(out) == collect.contents(undisturbed)
    assert {name for name, _ in collect.times(out).items() & before.items()} == {path.name for path in sound}
    assert f"{flipped.name} has changed" in capsys.readouterr().out


def test_a_full_disk_stops_the_run_and_a_rerun_finishes_it(collect, scenes, undisturbed, tmp_path):
    sizes = [shard.bytes for shard in Manifest.load(undisturbed).shards]
    out = shutil.copytree(undisturbed, tmp_path / "out")
    for path in sorted(out.glob("*.tar"))[3:]:
        path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (min(sizes) // 2, limits[1]))
    try:
        with pytest.raises(OvrlError, match=r"003.tar .*free some space"):
            collect(scenes, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not is_finished(out) and not (out / "manifest.json").exists() and not list(out.rglob("*.partial"))
    collect(scenes, out)
    assert collect.contents(out) == collect.contents(undisturbed)


def test_a_changed_scene_is_rendered_again_and_other_scenes_are_refused(collect, add_house, add_room, tmp_path):
    folder, options = tmp_path / "scans", ("--frames", 60, "--up", "z")
    add_house(folder / "house.glb")
    add_room(folder / "room.glb", side=4)
    house, room = collect(folder, tmp_path / "out", *options).shards
    add_room(folder / "room.glb", side=5)
    same_house, other_room = collect(folder, tmp_path / "out", *options).shards
    assert same_house == house and other_room.hash != room.hash

    before = collect.contents(tmp_path / "out")
    with pytest.raises(OvrlError, match="size: 32 -> 48"):
        collect(folder, tmp_path / "out", *options, "--size", 48)
    add_room(folder / "annex.glb", side=4)
    with pytest.raises(OvrlError, match="list of scenes changed"):
        collect(folder, tmp_path / "out", *options)
    assert collect.contents(tmp_path / "out") == before


def test_sound_shards_are_kept_when_the_machine_cannot_render(collect, scenes, undisturbed, tmp_path, monkeypatch):
    def broken(*_):
        raise OvrlError("no C compiler")

    out = shutil.copytree(undisturbed, tmp_path / "out")
    for path in [*out.glob("00000-*.tar"), *out.glob("held-out/*.tar")]:
        path.unlink()
    before = collect.times(out)
    monkeypatch.setattr("ovrl.sim.embedded.EmbeddedBackend.render", broken)
    with pytest.raises(OvrlError, match="second was rendered before, but now fails: no C compiler"):
        collect(scenes, out)
    assert collect.times(out) == before


def test_sound_shards_are_kept_when_their_scene_is_out_of_reach(collect, add_house, tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/linked.glb").symlink_to(add_house(tmp_path / "disk/house.glb"))
    add_house(tmp_path / "scans/other.glb")
    collect(tmp_path / "scans", tmp_path / "out", "--frames", 40)
    before = collect.contents(tmp_path / "out")
    shutil.rmtree(tmp_path / "disk")
    with pytest.raises(OvrlError, match="can no longer be read"):
        collect(tmp_path / "scans", tmp_path / "out", "--frames", 40)
    assert collect.contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scenes absent.glb", "absent.glb does not exist"),
        ("--scenes empty", "holds no scene files"),
        ("--scenes room.glb --frames 0", "frames is 0"),
        ("--scenes room.glb --size 100000", "size is 100000"),
        ("--scenes room.glb --hfov 180", "hfov is 180"),
        ("--scenes room.glb --frmes 9", "did you mean --frames"),
        ("--scenes room.glb --frames 50000000 --size 4096", "MB free"),
        ("--scenes dark.glb --frames 30 --size 32 --up z", "cannot use dark: .* blank"),
        ("--scenes text.glb", "cannot use text"),
        ("--preset custom", "SCENES="),
        ("--preset paper", "800 HM3D and 72 Gibson .* request"),
        ("--preset paper --scenes room.glb", "800 HM3D and 72 Gibson"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(options, message, add_room, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_room(tmp_path / "room.glb", side=4)
    add_room(tmp_path / "dark.glb", side=4, black=True)
    (tmp_path / "text.glb").write_text("not a mesh")
    (tmp_path / "empty").mkdir()
    with pytest.raises(OvrlError, match=message) as raised:
        main([*options.split(), "--workers", "0"])
    assert "\n" not in str(raised.value)
    assert not (tmp_path / "runs").exists()


def test_the_paper_preset_names_the_scenes_it_lacks(add_house, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("hm3d/train/00001-abc/abc.basis", "hm3d/val/00800-xyz/xyz.basis", "gibson/Adrian", "gibson/Other"):
        add_house(tmp_path / f"data/scene_datasets/{name}.glb")
    main(["--frames", "40", "--size", "32", "--workers", "0"])
    manifest, printed = Manifest.load("runs/paper/collect/hgsp"), capsys.readouterr().out
    assert printed.startswith("preset paper") and "870 of the paper's 872 scenes are missing" in printed
    assert (manifest.name, manifest.held_out_scenes) == ("frames", ["00800-xyz"])
    assert manifest.scenes == ["00001-abc", "Adrian"]
    assert {"hm3d/00000", "hm3d/00799", "gibson/Albertville"} < set(manifest.missing_scenes)


def test_the_command_loads_nothing_heavy_until_it_runs():
    script = "import sys, ovrl_collect.hgsp.command; print({'torch', 'numba', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
