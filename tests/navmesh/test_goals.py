import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovrl.navmesh.mesh import NavMesh


def assert_plain_minimum(navmesh, rng):
    centres = navmesh.random_points(3, rng)
    view_points = navmesh.snap((centres[:, None] + rng.uniform(-1, 1, (3, 80, 3)) * (1, 0, 1)).reshape(-1, 3))
    corners = rng.choice(navmesh.tile.vertices, 40)
    inside = navmesh.random_points(120, rng)
    at_walls = navmesh.step(inside[:40], inside[:40] + rng.normal(0, 1, (40, 3)) * (1, 0, 1))
    off_the_floor = inside[:40] + rng.normal(0, 0.3, (40, 3))
    for goals in (view_points, corners[:4], off_the_floor[:4], inside[:1]):
        starts = np.concatenate(
            [inside, corners, at_walls, off_the_floor, goals[:4], goals[:4] + np.array([0, 0.1, 0])]
        )
        plain = [navmesh.distance(start, goals).min() for start in starts]
        assert np.isfinite(plain).any()
        assert_array_equal(navmesh.goal_set(goals).distance(starts), plain)


def test_distance_is_the_plain_minimum(recorded):
    assert_plain_minimum(NavMesh.load(recorded[0]), np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(4))
def test_distance_is_the_plain_minimum_on_littered_hills(hills, seed):
    assert_plain_minimum(NavMesh.bake(hills(seed)), np.random.default_rng(seed))


def test_goals_out_of_reach_are_passed_over(floor):
    navmesh = NavMesh.bake(np.concatenate([floor((0, 6), (0, 3)), floor((6.2, 9), (0, 3))]))
    start, far, across_the_gap = navmesh.snap([[5.5, 0, 1], [1.5, 0, 1], [6.5, 0, 1]])
    nowhere = [99, 0, 0]
    assert navmesh.goal_set([nowhere, across_the_gap, far]).distance(start) == pytest.approx([4])
    assert navmesh.goal_set([far, across_the_gap]).distance(nowhere) == np.inf
    for goals in ([], [nowhere], [nowhere, nowhere], [across_the_gap], [nowhere, across_the_gap]):
        goal_set = navmesh.goal_set(goals)
        assert goal_set.points.shape == (len(goals), 3)
        assert goal_set.distance(start) == np.inf
