import shutil

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal

from ovrl.errors import OvrlError
from ovrl.navmesh.cache import navmesh_for, shipped_navmesh
from ovrl.navmesh.mesh import NavMesh
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OVRL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "navmeshes"


def write_scene(path, triangles):
    faces = np.arange(3 * len(triangles)).reshape(-1, 3)
    trimesh.Trimesh(triangles.reshape(-1, 3), faces, process=False).export(path)
    return path


def test_the_file_beside_the_scene_serves_its_own_body_only(house, tmp_path, cache):
    scene = tmp_path / "house.basis.glb"
    shutil.copy(house / "house.glb", scene)
    beside = shutil.copy(house / "imagenav.navmesh", tmp_path / "house.basis.navmesh")
    assert shipped_navmesh(scene, IMAGENAV_BODY) == beside
    assert_array_equal(navmesh_for(scene, IMAGENAV_BODY).triangles, NavMesh.load(beside).triangles)
    assert not list(cache.glob("*.navmesh"))

    assert shipped_navmesh(scene, OBJECTNAV_BODY) is None
    expected = NavMesh.load(house / "objectnav.navmesh")
    assert_array_equal(navmesh_for(scene, OBJECTNAV_BODY).triangles, expected.triangles)
    assert {path.name for path in tmp_path.iterdir()} == {"cache", scene.name, beside.name}


def test_a_published_navmesh_is_taken_for_its_scene(shared, tmp_path):
    folder = shared / "samples/van-gogh-room"
    scene = shutil.copy(folder / "van-gogh-room.mesh.ply", tmp_path / "room.ply")
    beside = shutil.copy(folder / "van-gogh-room.navmesh", tmp_path / "room.navmesh")
    assert shipped_navmesh(scene, IMAGENAV_BODY, "z") == beside


def test_bakes_are_cached_by_content(floor, tmp_path, cache):
    scene = write_scene(tmp_path / "room.glb", floor((0, 4), (0, 4)))
    area = navmesh_for(scene, IMAGENAV_BODY, "y").area
    (cached,) = cache.iterdir()
    inode = cached.stat().st_ino
    assert navmesh_for(shutil.copy(scene, tmp_path / "copy.glb"), IMAGENAV_BODY, "y").area == area
    assert list(cache.iterdir()) == [cached] and cached.stat().st_ino == inode

    cached.write_bytes(cached.read_bytes()[:150])
    assert navmesh_for(scene, IMAGENAV_BODY, "y").area == NavMesh.load(cached).area == area
    assert navmesh_for(scene, OBJECTNAV_BODY, "y").area < area
    assert navmesh_for(write_scene(scene, floor((0, 5), (0, 5))), IMAGENAV_BODY, "y").area > area


def test_another_scenes_navmesh_is_refused_every_time(house, floor, tmp_path):
    scene = write_scene(tmp_path / "room.glb", floor((0, 8), (0, 8)))
    shutil.copy(house / "imagenav.navmesh", tmp_path / "room.navmesh")
    for _ in range(2):
        with pytest.raises(OvrlError, match=r"room\.navmesh .* another scene"):
            navmesh_for(scene, IMAGENAV_BODY, "y")


def test_a_navmesh_still_serves_a_scene_that_has_grown(floor, tmp_path):
    shipped = NavMesh.bake(floor((0, 4), (0, 4)))
    shipped.save(tmp_path / "room.navmesh")
    scene = write_scene(tmp_path / "room.glb", floor((0, 6), (0, 4)))
    assert navmesh_for(scene, IMAGENAV_BODY, "y").area == shipped.area


def test_a_damaged_navmesh_is_not_passed_over(house, floor, tmp_path):
    scene = write_scene(tmp_path / "room.glb", floor((0, 4), (0, 4)))
    (tmp_path / "room.navmesh").write_bytes((house / "imagenav.navmesh").read_bytes()[:1000])
    with pytest.raises(OvrlError, match=r"room\.navmesh is truncated"):
        navmesh_for(scene, IMAGENAV_BODY, "y")


@pytest.mark.parametrize(("scale", "cause"), [(1000, "export it in metres"), (0.1, "floor")])
def test_a_refused_scene_is_named(floor, tmp_path, cache, scale, cause):
    scene = write_scene(tmp_path / "room.glb", scale * floor((0, 4), (0, 4)))
    with pytest.raises(OvrlError, match=rf"room\.glb.*{cause}"):
        navmesh_for(scene, IMAGENAV_BODY, "y")
    assert not cache.exists()
