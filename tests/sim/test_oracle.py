import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovrl.navmesh.mesh import NavMesh
from ovrl.sim.backend import Action
from ovrl.sim.motion import move
from ovrl.sim.oracle import plan


@pytest.fixture(scope="module")
def navmesh(house):
    return NavMesh.load(house / "objectnav.navmesh")


@pytest.mark.parametrize("body", ["imagenav", "objectnav"])
@pytest.mark.parametrize("scene", ["house", "polycam-room"])
def test_it_always_arrives_in_no_more_steps_than_habitat_sims_follower(request, house, scene, body):
    folder = house if scene == "house" else request.getfixturevalue("shared") / "habitat-truth" / scene
    navmesh, ours, theirs = NavMesh.load(folder / f"{body}.navmesh"), 0, 0
    for trip in json.loads((folder / f"{body}-walks.json").read_text())["oracle"]:
        goals = navmesh.goal_set(trip["goal"])
        walk = plan(
            navmesh, goals, trip["start"], trip["yaw"], radius=0.25, sliding=body == "imagenav", sticky_walls=True
        )
        assert walk.arrived
        assert navmesh.distance([trip["start"], *walk.positions][-1], trip["goal"]) < 0.25
        if trip["actions"]:
            ours, theirs = ours + len(walk.actions), theirs + len(trip["actions"]) - 1  # theirs end in STOP
    assert 0 < ours <= 1.02 * theirs


@pytest.mark.parametrize("view_points", [1, 300])
def test_it_reaches_view_points_without_sliding_and_its_actions_replay(navmesh, view_points):
    rng = np.random.default_rng(0)
    for start, centre in navmesh.random_points(40, rng).reshape(-1, 2, 3):
        goals = navmesh.goal_set(navmesh.snap(centre + rng.uniform(-1, 1, (view_points, 3)) * (1, 0, 1)))
        position, yaw = [start], rng.uniform(-3, 3)
        walk = plan(navmesh, goals, start, yaw, radius=0.1, sliding=False)
        assert walk.arrived and Action.STOP not in walk.actions
        for step, action in enumerate(walk.actions):
            position, yaw, _, _ = move(navmesh, position, yaw, 0, action, sliding=False)
            assert_array_equal(position[0], walk.positions[step])
            assert yaw == walk.yaws[step]
        assert goals.distance(position) < 0.1


def test_it_sets_off_from_against_a_wall(navmesh):
    rng = np.random.default_rng(0)
    points, yaws = navmesh.random_points(150, rng), rng.uniform(-3, 3, 150)
    hit = move(navmesh, points, yaws, 0 * yaws, np.ones(150), sliding=False)
    assert hit.collided.sum() > 15
    for position, yaw in zip(hit.positions[hit.collided], yaws[hit.collided], strict=True):
        assert plan(navmesh, navmesh.goal_set(points[0]), position, yaw, radius=0.25, sliding=False).arrived


def test_too_few_steps_give_the_start_of_the_way(navmesh):
    start, goal = navmesh.snap([[1, 0, 1], [12, 3, 8]])
    goals = navmesh.goal_set(goal)
    walk = plan(navmesh, goals, start, 0, radius=0.25, sliding=True, max_steps=20)
    assert not walk.arrived and len(walk.actions) == len(walk.positions) == len(walk.yaws) == 20
    assert goals.distance(walk.positions[-1]) < goals.distance(start) - 2


@pytest.mark.parametrize(("offset", "arrived"), [(0.05, True), (100, False)])
def test_a_goal_underfoot_or_out_of_reach_needs_no_steps(navmesh, offset, arrived):
    start = navmesh.random_points(1, np.random.default_rng(0))[0]
    walk = plan(navmesh, navmesh.goal_set(start + offset), start, 0, radius=0.25, sliding=True)
    assert walk.arrived is arrived
    assert (walk.actions.shape, walk.positions.shape, walk.yaws.shape) == ((0,), (0, 3), (0,))


def test_a_goal_that_no_step_can_meet_ends_the_search_nearby():
    navmesh = NavMesh.bake([[[0, 0, 0], [0, 0, 2], [2, 0, 2]], [[0, 0, 0], [2, 0, 2], [2, 0, 0]]])
    goals = navmesh.goal_set([1.5, 0.2, 1.5])
    walk = plan(navmesh, goals, [0.5, 0.2, 0.5], 0, radius=1e-6, sliding=True)
    assert not walk.arrived and goals.distance(walk.positions[-1]) < 0.06
