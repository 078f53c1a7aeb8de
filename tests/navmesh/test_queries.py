import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ovrl.errors import OvrlError
from ovrl.navmesh.mesh import NavMesh


@pytest.fixture(scope="module")
def navmesh(house):
    return NavMesh.load(house / "imagenav.navmesh")


def assert_answers_equal(navmesh, truth):
    assert navmesh.area == pytest.approx(truth["area"], rel=1e-6)
    assert_array_equal(navmesh.distance(truth["starts"], truth["goals"]), truth["distance"])
    assert_array_equal(navmesh.step(truth["step_from"], truth["step_to"]), truth["slide"])
    assert_array_equal(navmesh.step(truth["step_from"], truth["step_to"], sliding=False), truth["no_slide"])
    assert_array_equal(navmesh.snap(truth["probes"]), truth["snapped"])
    assert_array_equal(navmesh.is_navigable(truth["probes"]), truth["navigable"])
    assert_array_equal(navmesh.clearance(truth["step_from"]), truth["clearance"])


def test_answers_equal_habitat_sims(recorded):
    path, truth = recorded
    assert_answers_equal(NavMesh.load(path), truth)


def test_answers_on_a_version_1_scan_equal_habitat_sims(shared):
    navmesh = NavMesh.load(shared / "samples/navmesh/apartment_1.navmesh")
    assert_answers_equal(navmesh, np.load(shared / "habitat-truth/apartment_1-queries.npz"))


def test_published_distances_are_met_within_a_millimetre(shared):
    folder = shared / "samples/van-gogh-room"
    episodes = json.loads(gzip.decompress((folder / "pointnav-test.json.gz").read_bytes()))["episodes"]
    distances = NavMesh.load(folder / "van-gogh-room.navmesh").distance(
        [episode["start_position"] for episode in episodes], [episode["goals"][0]["position"] for episode in episodes]
    )
    assert len(episodes) == 150
    assert_allclose(distances, [episode["info"]["geodesic_distance"] for episode in episodes], rtol=0, atol=1e-3)


def test_a_path_joins_its_ends_and_is_as_long_as_the_distance(navmesh):
    for start, goal in navmesh.random_points(40, np.random.default_rng(0)).reshape(-1, 2, 3):
        corners = navmesh.path(start, goal)
        assert_allclose(corners[[0, -1]], [start, goal], atol=1e-5)
        length = np.linalg.norm(np.diff(corners, axis=0), axis=1).sum()
        assert length == pytest.approx(navmesh.distance(start, goal)[0], rel=1e-5)


def test_islands_are_not_joined(floor):
    navmesh = NavMesh.bake(np.concatenate([floor((0, 3), (0, 3)), floor((3.2, 6), (0, 3))]))
    here, there = navmesh.snap([[2.8, 0, 1], [3.4, 0, 1]])
    assert navmesh.distance(here, there) == np.inf
    assert navmesh.path(here, there) is None
    assert_array_equal(navmesh.step(here, there), [here])


@pytest.mark.parametrize("point", [(500, 0, 0), (7, 50, 5), (np.nan, 0, 0), (np.inf, 0, -np.inf), (3e38, 3e38, 0)])
def test_a_point_far_from_the_navmesh_has_no_answers(navmesh, point):
    inside = navmesh.random_points(1, np.random.default_rng(0))
    assert np.isnan(navmesh.snap(point)).all()
    assert not navmesh.is_navigable(point)
    assert navmesh.distance(point, inside) == navmesh.distance(inside, point) == navmesh.clearance(point) == np.inf
    assert_array_equal(navmesh.step(inside, point), inside)


def test_clearance_stops_at_its_limit(navmesh):
    points = navmesh.random_points(200, np.random.default_rng(0))
    assert_allclose(navmesh.clearance(points, 0.2), np.minimum(navmesh.clearance(points), 0.2), atol=1e-6)


def test_random_points_are_uniform_over_islands_and_follow_the_seed(floor):
    navmesh = NavMesh.bake(np.concatenate([floor((0, 2.3), (0, 2.3)), floor((3, 9.3), (0, 2.3))]))
    points = navmesh.random_points(4000, np.random.default_rng(0))
    assert navmesh.is_navigable(points).all()
    assert np.mean(points[:, 0] < 2.5) == pytest.approx(0.25, abs=0.03)
    assert_array_equal(points, navmesh.random_points(4000, np.random.default_rng(0)))


def test_points_may_be_lists_views_single_or_none(navmesh):
    points = navmesh.random_points(6, np.random.default_rng(0))
    expected = navmesh.distance(points, points[[0] * 6])
    assert_array_equal(navmesh.distance(points.tolist(), points[0]), expected)
    assert_array_equal(navmesh.distance(np.asfortranarray(points, float), np.broadcast_to(points[0], (6, 3))), expected)
    assert navmesh.distance([], []).shape == (0,)
    assert navmesh.step([], []).shape == (0, 3)


def test_misshapen_points_are_refused(navmesh):
    with pytest.raises(OvrlError, match=r"shape \(4, 2\)"):
        navmesh.snap(np.zeros((4, 2)))
    with pytest.raises(OvrlError, match="4 points with 3"):
        navmesh.distance(np.zeros((4, 3)), np.zeros((3, 3)))
    with pytest.raises(OvrlError, match="one start and one goal"):
        navmesh.path(np.zeros((2, 3)), np.zeros(3))


def test_threads_share_a_navmesh_and_a_goal_set(navmesh):
    points = navmesh.random_points(4000, np.random.default_rng(0))
    goals = navmesh.goal_set(points[:50])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.concatenate(list(pool.map(goals.distance, np.split(points, 8)))), goals.distance(points))
