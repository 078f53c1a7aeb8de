import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.navmesh.mesh import NavMesh
from ovrl.render.frames import render
from ovrl.render.scene import load_scene
from ovrl.runs.config import parse
from ovrl.scenes.datasets import find_scenes
from ovrl.scenes.reading import read_mesh
from ovrl.scenes.semantics import read_instances, read_semantic_mesh, triangle_instances
from ovrl_collect.houses.command import HousesConfig, main
from ovrl_collect.houses.house import build_surfaces
from ovrl_collect.houses.splits import MOST_TRAINING_HOUSES, training_entries, validation_entries

SMALL = ["--train", "2", "--val", "1"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses") / "houses"
    main([*SMALL, "--workers", "0", "--out", str(folder)])
    return folder


@pytest.fixture(scope="module")
def scene(dataset):
    return dataset / validation_entries()[0].scene


def house_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*/*")}


def test_the_layout_is_found_as_generated_houses(dataset):
    found = [(scene.dataset, scene.split, scene.name[:5]) for scene in find_scenes(dataset)]
    assert found == [("houses", "train", "00000"), ("houses", "train", "00001"), ("houses", "val", "90000")]
    assert len(house_files(dataset)) == 12
    assert np.asarray(Image.open(dataset / "contact-sheet.jpg")).std() > 30


def test_the_files_hold_the_designed_house(scene, designs):
    house, surfaces = designs[0], build_surfaces(designs[0])
    mesh, labelled, instances = read_mesh(scene), read_semantic_mesh(scene), read_instances(scene)
    assert (mesh.up, mesh.warnings) == ("z", ())
    np.testing.assert_allclose(labelled.triangles, surfaces.positions_V3[surfaces.faces_F3], atol=1e-5)
    np.testing.assert_array_equal(np.unique(mesh.triangles, axis=0), np.unique(labelled.triangles, axis=0))
    np.testing.assert_array_equal(
        triangle_instances(labelled, instances), surfaces.instances_V[surfaces.faces_F3[:, 0]]
    )
    for number, item in enumerate(house.items, 1):
        assert (instances[number].category, instances[number].region) == (item.placed.piece.category, item.room)
    assert sum(len(part.faces) for part in trimesh.load(scene, process=False).geometry.values()) == len(mesh.triangles)


def test_no_view_leaks_out_of_the_house(scene):
    rng = np.random.default_rng(0)
    eyes = NavMesh.load(scene.with_suffix(".navmesh")).random_points(100, rng) + np.array([0, 1.25, 0])
    yaws, pitches = rng.uniform(0, 7, 100), rng.uniform(-1, 1, 100)
    frames = render(load_scene(scene), eyes, yaws, pitches, 64, 64, semantic=True)
    assert (frames.semantic == 0).float().mean() < 1e-5


def test_workers_and_resuming_give_the_same_bytes(dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "copy")
    for suffix, entry in zip((".glb", ".navmesh"), training_entries(2, 0), strict=True):
        (folder / entry.scene).with_suffix(suffix).unlink()
    kept = folder / validation_entries()[0].scene
    written = kept.stat().st_mtime_ns
    main([*SMALL, "--out", str(folder)])
    assert kept.stat().st_mtime_ns == written
    assert house_files(folder) == house_files(dataset)

    main([*SMALL, "--workers", "2", "--out", str(tmp_path / "pool")])
    assert house_files(tmp_path / "pool") == house_files(dataset)


def test_splits_share_no_seed_or_name():
    blocks = [validation_entries(), *(training_entries(MOST_TRAINING_HOUSES, seed) for seed in (0, 1))]
    seeds = [entry.seed for block in blocks for entry in block]
    assert seeds == sorted(set(seeds))
    assert len({entry.scene.name for block in blocks for entry in block[:400]}) == 820


@pytest.mark.parametrize(("preset", "train"), [("demo", 24), ("small", 400), ("custom", 400), ("paper", 400)])
def test_presets_differ_only_in_training_houses(preset, train):
    assert parse("houses", HousesConfig, [], preset) == HousesConfig(preset=preset, train=train, val=20)


@pytest.mark.parametrize("flags", ["--seed -1", "--train -1", "--val 21", "--train 90001", "--train 0 --val 0"])
def test_bad_settings_are_refused_before_anything_is_written(flags, tmp_path):
    with pytest.raises(OvrlError, match=flags.split()[0][2:]):
        main([*flags.split(), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
