import os
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovrl.errors import OvrlError
from ovrl.navmesh import detour
from ovrl.navmesh.mesh import NavMesh

TILE_STARTS_AT = detour.SET_HEADER.itemsize + detour.SETTINGS.itemsize


@pytest.fixture(scope="module")
def original(house):
    return (house / "objectnav.navmesh").read_bytes()


def section(data, name):
    """A writable view of part of a version 2 file."""
    header = np.frombuffer(data, detour.TILE_HEADER, 1, TILE_STARTS_AT)
    offset = TILE_STARTS_AT + detour.TILE_HEADER.itemsize
    for known, layout in detour.SECTIONS.items():
        if known == name:
            return np.frombuffer(data, layout, header[known][0], offset)
        offset += int(header[known][0]) * layout.itemsize
    return header


def refusal(tmp_path, data):
    path = tmp_path / "scene.navmesh"
    path.write_bytes(data)
    with pytest.raises(OvrlError) as caught:
        NavMesh.load(path)
    assert str(path) in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def test_saving_gives_habitat_sims_bytes_but_for_links(house, original, tmp_path):
    NavMesh.load(house / "objectnav.navmesh").save(tmp_path / "copy.navmesh")
    expected = bytearray(original)
    section(expected, "links").view(np.uint8)[:] = 0
    assert (tmp_path / "copy.navmesh").read_bytes() == expected


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_bake_loads_the_same(hills, tmp_path, version):
    baked = NavMesh.bake(hills(0), height=0.88, radius=0.18)
    baked.save(tmp_path / "hills.navmesh", version)
    loaded = NavMesh.load(str(tmp_path / "hills.navmesh"))
    assert struct.unpack_from("<i", (tmp_path / "hills.navmesh").read_bytes(), 4) == (version,)
    assert (loaded.tile.settings.height, loaded.tile.settings.radius) == pytest.approx((0.88, 0.18))
    assert_array_equal(loaded.triangles, baked.triangles)
    points = baked.random_points(200, np.random.default_rng(0))
    assert_array_equal(loaded.distance(points, points[::-1]), baked.distance(points, points[::-1]))


@pytest.mark.parametrize("version", [1, 2])
def test_habitat_sim_opens_a_saved_bake(hills, tmp_path, version):
    finder = pytest.importorskip("habitat_sim").PathFinder()
    navmesh, rng = NavMesh.bake(hills(0)), np.random.default_rng(0)
    navmesh.save(tmp_path / "hills.navmesh", version)
    assert finder.load_nav_mesh(str(tmp_path / "hills.navmesh"))
    assert finder.navigable_area == pytest.approx(navmesh.area, rel=1e-5)
    origins = navmesh.random_points(300, rng)
    targets = (origins + rng.normal(0, 0.3, origins.shape)).astype(np.float32)
    assert_array_equal(list(map(finder.try_step, origins, targets)), navmesh.step(origins, targets))


def test_an_unknown_version_is_not_written(house, tmp_path):
    with pytest.raises(OvrlError, match="1 or 2"):
        NavMesh.load(house / "objectnav.navmesh").save(tmp_path / "copy.navmesh", 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "radius"),
    [
        ("apartment_1", 0.1),
        ("replica_cad_apt_0", 0.1),
        ("replica_cad_apt_0_radius30", 0.3),
        ("replica_cad_v3_sc0_staging_00", 0.1),
    ],
)
def test_public_navmeshes_load(shared, name, radius):
    navmesh = NavMesh.load(shared / "samples/navmesh" / f"{name}.navmesh")
    assert (navmesh.tile.settings.height, navmesh.tile.settings.radius) == pytest.approx((1.5, radius))
    assert navmesh.is_navigable(navmesh.random_points(200, np.random.default_rng(0))).all()


def test_every_truncation_is_refused(original, tmp_path):
    for length in [*range(0, 220, 3), *np.random.default_rng(0).integers(220, len(original), 20), len(original) - 1]:
        assert "truncated" in refusal(tmp_path, original[:length])


def test_other_files_are_named_for_what_they_are(house, original, tmp_path):
    assert "Git LFS" in refusal(tmp_path, b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "not a Habitat navmesh" in refusal(tmp_path, (house / "house.glb").read_bytes())
    assert "version 3" in refusal(tmp_path, original[:4] + struct.pack("<i", 3) + original[8:])
    assert "9 tiles" in refusal(tmp_path, original[:8] + struct.pack("<i", 9) + original[12:])


def test_missing_and_oversized_files_are_refused(original, tmp_path):
    for path in (tmp_path / "absent.navmesh", tmp_path):
        with pytest.raises(OvrlError, match="Cannot read"):
            NavMesh.load(path)
    path = tmp_path / "huge.navmesh"
    path.write_bytes(original)
    os.truncate(path, 1 << 30)
    with pytest.raises(OvrlError, match="limit of 64 MB"):
        NavMesh.load(path)


@pytest.mark.parametrize(
    ("name", "field", "value", "cause"),
    [
        ("header", "polygons", 2**31 - 1, "sizes do not add up"),
        ("header", "vertices", -1, "sizes do not add up"),
        ("header", "jumps", 1, "off-mesh"),
        ("vertices", ..., np.nan, "coordinate"),
        ("polygons", "vertices", 60_000, "not there"),
        ("polygons", "neighbours", 30_000, "not there"),
        ("polygons", "neighbours", 1, "disagree"),
        ("polygons", "count", 7, "not there"),
        ("polygons", "flags", detour.DISABLED, "no walkable area"),
        ("details", "first_vertex", 2**32 - 1, "height triangles"),
        ("detail_triangles", "corners", 200, "height triangles"),
        ("tree", "index", 0, "search tree"),
    ],
)
def test_damage_is_named(original, tmp_path, name, field, value, cause):
    data = bytearray(original)
    section(data, name)[field] = value
    assert cause in refusal(tmp_path, data)


def test_random_damage_is_refused_or_harmless(hills, tmp_path):
    path, rng, refused = tmp_path / "scene.navmesh", np.random.default_rng(0), 0
    intact = NavMesh.bake(hills(0, side=14, litter=8))
    intact.save(path)
    original, points, trials = path.read_bytes(), intact.random_points(12, rng), 400
    for _ in range(trials):
        data = np.frombuffer(original, np.uint8).copy()
        places = rng.integers(rng.choice([220, len(data)]), size=rng.integers(1, 4))
        data[places] = rng.integers(256, size=len(places))
        path.write_bytes(data)
        try:
            navmesh = NavMesh.load(path)
        except OvrlError as error:
            assert str(path) in str(error)
            refused += 1
            continue
        assert (navmesh.distance(points, points[::-1]) >= 0).all()
        assert (navmesh.goal_set(points[:3]).distance(points) >= 0).all()
        assert (navmesh.clearance(points) >= 0).all()
        assert np.isfinite(navmesh.step(points, points[::-1], sliding=False)).all()
    assert 0 < refused < trials
