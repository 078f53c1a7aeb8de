from pathlib import Path

from ovrl.scenes.datasets import find_scenes, paper_scenes, scene_name
from ovrl.scenes.splits import GIBSON_TRAIN, GIBSON_VAL

HM3D_FILES = (".basis.glb", ".basis.navmesh", ".glb", ".semantic.glb", ".semantic.txt")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listing(scenes):
    return [(scene.name, scene.dataset, scene.split, scene.path.name) for scene in scenes]


def test_habitats_downloads_behind_links(tmp_path):
    folders = ["train/00000-kfPV7w3FaU5", "val/00800-TEEsavR23oF", "minival/00800-TEEsavR23oF"]
    versioned, root = tmp_path / "versioned_data" / "hm3d-0.1" / "hm3d", tmp_path / "scene_datasets"
    touch(versioned, *(f"{folder}/{folder[-11:]}{suffix}" for folder in folders for suffix in HM3D_FILES))
    touch(root, "gibson/Adrian.glb", "gibson/Adrian.navmesh", "gibson/Denmark.glb", "gibson/Ackermanville.glb")
    touch(root, "gibson_semantic/Adrian.glb", "gibson_semantic/Adrian_semantic.ply")
    for name in ("17DRP5sb8fy", "zsNo4HB9uLZ", "2t7WUuJeko7"):
        touch(root / "mp3d" / name, f"{name}.glb", f"{name}.house", f"{name}_semantic.ply")
    (root / "hm3d").symlink_to(versioned)
    (root / "hm3d_v0.1").symlink_to(versioned)
    (root / "gibson" / "loop").symlink_to(root / "gibson")

    hm3d = [
        ("00000-kfPV7w3FaU5", "hm3d", "train", "kfPV7w3FaU5.basis.glb"),
        ("00800-TEEsavR23oF", "hm3d", "val", "TEEsavR23oF.basis.glb"),
    ]
    mp3d = [
        (name, "mp3d", split, f"{name}.glb")
        for name, split in [("17DRP5sb8fy", "train"), ("2t7WUuJeko7", "test"), ("zsNo4HB9uLZ", "val")]
    ]
    gibson = [
        (name, "gibson", split, f"{name}.glb")
        for name, split in [("Ackermanville", None), ("Adrian", "train"), ("Denmark", "val")]
    ]
    assert listing(find_scenes(root)) == sorted(hm3d + mp3d + gibson)
    assert listing(paper_scenes(root)) == hm3d + gibson
    assert [scene.split for scene in find_scenes(root / "hm3d" / "minival")] == ["minival"]
    assert paper_scenes(tmp_path / "nowhere") == []


def test_hm3d_unpacked_by_hand_takes_its_split_from_the_number(tmp_path, monkeypatch):
    touch(
        tmp_path, "download/00799-deNrXzuSss5/deNrXzuSss5.basis.glb", "download/00877-4ok3usBNeis/4ok3usBNeis.basis.glb"
    )
    assert [scene.split for scene in find_scenes(tmp_path)] == ["train", "val"]
    monkeypatch.chdir(tmp_path / "download" / "00877-4ok3usBNeis")
    assert scene_name("4ok3usBNeis.basis.glb") == find_scenes(Path())[0].name == "00877-4ok3usBNeis"


def test_houses_are_never_taken_for_hm3d(tmp_path):
    touch(tmp_path, "val/00001-abcdefghijk/abcdefghijk.glb", "val/00001-abcdefghijk/abcdefghijk.semantic.glb")
    assert [scene.dataset for scene in find_scenes(tmp_path)] == ["custom"]
    touch(tmp_path, "houses.scene_dataset_config.json")
    assert listing(find_scenes(tmp_path / "val")) == [("00001-abcdefghijk", "houses", "val", "abcdefghijk.glb")]


def test_a_users_folder(tmp_path):
    touch(tmp_path, "kitchen/poly.glb", "attic/poly.glb", "attic/poly.obj", "Beach.GLB", "val/v1.2.ply", "notes.txt")
    touch(tmp_path, "._Beach.GLB", "__MACOSX/kitchen/poly.glb", ".trash/old.glb")
    (tmp_path / "shortcut.glb").symlink_to(tmp_path / "Beach.GLB")
    assert listing(find_scenes(tmp_path)) == [
        ("Beach", "custom", None, "Beach.GLB"),
        ("attic-poly", "custom", None, "poly.glb"),
        ("kitchen-poly", "custom", None, "poly.glb"),
        ("v1.2", "custom", "val", "v1.2.ply"),
    ]
    assert listing(find_scenes(tmp_path / "attic" / "poly.obj")) == [("poly", "custom", None, "poly.obj")]


def test_where_there_is_no_scene_the_cause_is_named(tmp_path, refusal):
    refusal(find_scenes, tmp_path / "lost", words=["lost", "does not exist"])
    refusal(find_scenes, tmp_path, words=["no scene files", "ovrl houses"])
    (tmp_path / "hm3d").symlink_to(tmp_path / "unmounted")
    refusal(find_scenes, tmp_path, words=["broken link", "hm3d"])
    refusal(find_scenes, tmp_path / "hm3d", words=["unmounted"])
    touch(tmp_path, "gibson.zip")
    refusal(find_scenes, tmp_path, words=["unpack", "gibson.zip"])
    refusal(find_scenes, tmp_path / "gibson.zip", words=["not a scene file"])


def test_gibson_has_the_papers_72_and_14_scenes():
    assert (len(GIBSON_TRAIN), len(GIBSON_VAL), len({*GIBSON_TRAIN, *GIBSON_VAL})) == (72, 14, 86)
