import multiprocessing
import os
import shutil

import pytest

from ovrl.errors import OvrlError
from ovrl.render.cache import LIMIT_VARIABLE
from ovrl.render.frames import render
from ovrl.render.scene import load_scene


def distance(scene):
    return round(render(scene, [0, 0, 0], 0, width=1, height=1, depth=True).depth.item(), 3)


def files(cache):
    return {path.name.split(".")[0]: path.stat().st_ino for path in cache.iterdir()}


def test_a_copy_shares_the_entry_and_an_edit_does_not(cache, write_wall):
    first = load_scene(write_wall(2, "a"), "y")
    stored = files(cache)
    copy = load_scene(write_wall(2, "b"), "y")
    assert (files(cache), copy.key, copy.path.name, copy.up, distance(copy)) == (stored, first.key, "b.obj", "y", 2)
    assert not copy.words.flags.writeable  # mapped
    assert distance(load_scene(write_wall(3, "a"), "y")) == 3
    assert load_scene(copy.path, "z").up == "z"
    assert len(files(cache)) == 3


def test_a_scene_seen_once_is_not_written(cache, write_wall):
    assert distance(load_scene(write_wall(2), "y", cache=False)) == 2
    assert not cache.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-64],
        lambda data: data[:-1],
        lambda data: data[:28] + b"\x7f" * 4 + data[32:],
    ],
)
def test_a_damaged_entry_is_made_again(cache, write_wall, damage):
    load_scene(write_wall(2), "y")
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert distance(load_scene(write_wall(2), "y")) == 2
    assert entry.read_bytes() == whole


def test_the_least_recently_used_go_and_stay_usable(cache, write_wall, monkeypatch):
    first, second = (load_scene(write_wall(metres), "y") for metres in (1, 2))
    monkeypatch.setenv(LIMIT_VARIABLE, str(2.5 * first.nbytes / 1e9))
    for entry in cache.iterdir():
        os.utime(entry, (0, entry.name.startswith(second.key)))
    load_scene(first.path, "y")
    third = load_scene(write_wall(3), "y")
    assert set(files(cache)) == {first.key, third.key}
    assert distance(second) == 2


def test_only_abandoned_partial_files_are_swept(cache, write_wall):
    cache.mkdir(parents=True)
    old, new = cache / ".old.partial", cache / ".new.partial"
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    load_scene(write_wall(2), "y")
    assert (old.exists(), new.exists()) == (False, True)


def test_a_bad_limit(cache, write_wall, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "16GB")
    with pytest.raises(OvrlError, match="'16GB'; set it to a number"):
        load_scene(write_wall(2), "y")


def test_a_cache_that_cannot_be_written_costs_one_warning(cache, write_wall, caplog):
    cache.parent.touch()
    assert [distance(load_scene(write_wall(metres), "y")) for metres in (1, 2)] == [1, 2]
    assert caplog.text.count("set OVRL_CACHE") == 1


def test_the_readers_warnings_come_back_with_the_new_name(cache, tmp_path, caplog):
    (tmp_path / "bare.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    load_scene(tmp_path / "bare.obj", "y")
    load_scene(shutil.copy(tmp_path / "bare.obj", tmp_path / "copy.obj"), "y")
    first, second = caplog.messages
    assert "bare.obj has no textures" in first
    assert second == first.replace("bare.obj", "copy.obj")


def test_processes_that_fill_and_trim_one_cache_all_get_their_scenes(cache, write_wall, monkeypatch):
    paths = {metres: write_wall(metres) for metres in range(1, 6)}
    scene = load_scene(paths[1], "y")
    assert distance(scene) == 1
    monkeypatch.setenv(LIMIT_VARIABLE, str(2.5 * scene.nbytes / 1e9))

    def work():
        for metres in 4 * list(paths):
            assert distance(load_scene(paths[metres], "y")) == metres

    workers = [multiprocessing.get_context("fork").Process(target=work, daemon=True) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert len(list(cache.iterdir())) <= 2
