import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovrl.errors import OvrlError
from ovrl.navmesh.mesh import NavMesh
from ovrl.navmesh.surface import normals
from ovrl.scenes.reading import read_mesh

EDGE_METRES = 0.15
"""Lost at an open edge by the default body: one ledge cell, then two for its radius."""


def test_the_bake_equals_habitat_sims(recorded, request):
    path, truth = recorded
    scene = path.with_name("house.glb")
    if not scene.exists():
        scene = request.getfixturevalue("shared") / "samples/scenes/polycam-room.glb"
    theirs = NavMesh.load(path)
    ours = NavMesh.bake(read_mesh(scene, textures=False), theirs.tile.settings.height, theirs.tile.settings.radius)
    for name in ("bounds", "vertices", "details", "detail_vertices", "detail_triangles", "leaves"):
        assert_array_equal(getattr(ours.tile, name), getattr(theirs.tile, name), name)
    for name in ("vertices", "neighbours", "flags", "count"):
        assert_array_equal(ours.tile.polygons[name], theirs.tile.polygons[name], name)
    assert_array_equal(ours.tile.tree, theirs.tile.tree[:-1])  # Detour leaves a last, empty node
    assert ours.area == pytest.approx(truth["area"], rel=1e-6)
    assert_array_equal(ours.is_navigable(truth["probes"]), truth["navigable"])
    assert_array_equal(ours.distance(truth["starts"], truth["goals"]), truth["distance"])


def test_the_bake_is_near_one_that_an_older_habitat_sim_shipped(shared):
    folder = shared / "samples/van-gogh-room"
    theirs = NavMesh.load(folder / "van-gogh-room.navmesh")
    ours = NavMesh.bake(read_mesh(folder / "van-gogh-room.mesh.ply", "z", textures=False))
    assert ours.area == pytest.approx(theirs.area, rel=0.03)
    starts, goals = theirs.random_points(1000, np.random.default_rng(0)).reshape(2, -1, 3)
    assert ours.is_navigable(starts).mean() >= 0.97
    expected = theirs.distance(starts, goals)
    joined = np.isfinite(expected)
    errors = np.abs(ours.distance(starts, goals)[joined] / expected[joined] - 1)
    assert np.isfinite(errors).all() and np.median(errors) <= 0.01 and np.percentile(errors, 95) <= 0.07


@pytest.mark.parametrize("side", [3, 30])
def test_an_open_floor_loses_only_its_rim(floor, side):
    area = NavMesh.bake(floor((0, side), (0, side))).area
    assert area == pytest.approx((side - 2 * EDGE_METRES) ** 2, rel=1e-5)


def test_only_a_low_body_passes_under_a_beam(floor):
    scene = np.concatenate([floor((0, 6), (0, 3)), floor((2.8, 3.2), (0, 3), height=1.3)])
    ends = [1, 0.2, 1.5], [5, 0.2, 1.5]
    assert NavMesh.bake(scene, height=0.88).distance(*ends) == pytest.approx([4])
    assert NavMesh.bake(scene, height=1.5).distance(*ends) == np.inf


@pytest.mark.parametrize(("riser", "joined"), [(0.17, True), (0.5, False)])
def test_stairs_join_floors_if_their_steps_can_be_climbed(floor, riser, joined):
    steps = [floor((3 + 0.3 * step, 3.3 + 0.3 * step), (0, 1.2), riser * (step + 1)) for step in range(14)]
    top = 15 * riser
    scene = [floor((0, 10), (0, 5)), *steps, floor((7.2, 10), (0, 5), top), floor((0, 7.2), (2, 5), top)]
    navmesh = NavMesh.bake(np.concatenate(scene))
    below, above = [1, 0, 4], [1, top, 4]
    assert navmesh.is_navigable([below, above]).all()
    assert (12 < navmesh.distance(below, above)[0] < 20) == joined


@pytest.mark.parametrize(("degrees", "joined"), [(30, True), (50, False)])
def test_a_ramp_is_walked_up_to_45_degrees(floor, degrees, joined):
    rise = 2 * np.tan(np.radians(degrees))
    scene = [floor((0, 2), (0, 2)), floor((2, 4), (0, 2), rise=rise), floor((4, 6), (0, 2), rise)]
    assert np.isfinite(NavMesh.bake(np.concatenate(scene)).distance([1, 0, 1], [5, rise, 1])) == joined


def test_many_storeys_each_keep_their_floor(floor):
    navmesh = NavMesh.bake(np.concatenate([floor((0, 3), (0, 3), 2.5 * storey) for storey in range(12)]))
    assert navmesh.area == pytest.approx(12 * (3 - 2 * EDGE_METRES) ** 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_rough_ground_gives_whole_polygons_that_follow_it(hills, seed):
    scene = hills(seed)
    untouched = scene.copy()
    navmesh = NavMesh.bake(scene)
    tile = navmesh.tile
    assert len(tile.detail_vertices) > 0
    corners = tile.vertices[np.where(tile.used_corners, tile.polygons["vertices"], tile.polygons["vertices"][:, :1])]
    fans = np.concatenate([corners[:, [0, corner, corner + 1]] for corner in range(1, 5)])
    assert (normals(fans)[:, 1] >= -1e-5).all()
    assert np.abs(normals(navmesh.triangles)[:, 1]).sum() == pytest.approx(normals(fans)[:, 1].sum(), rel=1e-4)
    ground = scene[:1058].mean(1)
    x, y, z = (navmesh.snap(ground) - ground).T
    assert np.abs(y[(x == 0) & (z == 0)]).mean() < 0.3
    assert_array_equal(NavMesh.bake(scene).triangles, navmesh.triangles)
    assert_array_equal(scene, untouched)


def test_rough_ground_bakes_as_in_habitat_sim(hills, house):
    """The file is habitat-sim v0.3.4's bake of the same triangles."""
    theirs, ours = NavMesh.load(house.with_name("hills.navmesh")), NavMesh.bake(hills(0, side=40, litter=120))
    assert_array_equal(ours.tile.polygons["neighbours"], theirs.tile.polygons["neighbours"])
    np.testing.assert_allclose(ours.tile.vertices, theirs.tile.vertices, atol=1e-5)
    np.testing.assert_allclose(ours.tile.detail_vertices, theirs.tile.detail_vertices, atol=1e-5)
    points = theirs.random_points(2000, np.random.default_rng(0))
    np.testing.assert_allclose(ours.snap(points), points, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda room: room * 1000, "millimetres"),
        (lambda room: room / 1000, "no square metre of floor"),
        (lambda room: room / 5, "no square metre of floor"),
        (lambda room: room[:, ::-1], "floor faces up"),
        (lambda room: room[..., [0, 2, 1]], "up axis"),
        (lambda room: room * 0, "no square metre of floor"),
        (lambda room: room * 70, "m² of surface"),
        (lambda room: room + 4e6, "from the origin"),
        (lambda room: room * np.nan, "NaN"),
        (lambda room: room[:0], "at least one"),
        (lambda room: room[0], r"\[T, 3, 3\]"),
    ],
)
def test_a_scene_that_cannot_be_walked_is_refused(floor, change, cause):
    with pytest.raises(OvrlError, match=cause):
        NavMesh.bake(change(floor((0, 4), (0, 4))))


@pytest.mark.parametrize("body", [{"height": 150}, {"radius": 0}, {"radius": -0.1}, {"height": float("nan")}])
def test_an_impossible_body_is_refused(floor, body):
    with pytest.raises(OvrlError, match=f"body's {next(iter(body))}"):
        NavMesh.bake(floor((0, 4), (0, 4)), **body)
