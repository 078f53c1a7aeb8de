import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ovrl.errors import OvrlError
from ovrl.navmesh.mesh import NavMesh
from ovrl.sim.backend import Action
from ovrl.sim.motion import move


@pytest.fixture(scope="module")
def square():
    return NavMesh.bake([[[0, 0, 0], [0, 0, 4], [4, 0, 4]], [[0, 0, 0], [4, 0, 4], [4, 0, 0]]])


@pytest.mark.parametrize("body", ["imagenav", "objectnav"])
@pytest.mark.parametrize("scene", ["house", "polycam-room"])
def test_random_walks_follow_habitat_sims(request, house, scene, body):
    folder = house if scene == "house" else request.getfixturevalue("shared") / "habitat-truth" / scene
    navmesh = NavMesh.load(folder / f"{body}.navmesh")
    walks = json.loads((folder / f"{body}-walks.json").read_text())["random"]
    truth = {name: np.array([walk[name] for walk in walks]) for name in walks[0]}
    positions, yaws, pitches = truth["start"], truth["yaw"], np.zeros(len(walks))
    for step, actions in enumerate(truth["actions"].T):
        positions, yaws, pitches, collided = move(
            navmesh, positions, yaws, pitches, actions, sliding=body == "imagenav", sticky_walls=True
        )
        assert_allclose(positions, truth["positions"][:, step], rtol=0, atol=1e-5)  # recorded to five decimals
        assert_array_equal(collided, truth["collided"][:, step])


def test_each_action_does_its_own_part(square):
    positions, zeros, turn = np.tile(square.snap([2, 0, 2]), (6, 1)), np.zeros(6), np.radians(30)
    moved = move(square, positions, zeros, zeros, list(Action), sliding=True)
    assert_array_equal(moved.positions - positions, np.outer([0, 1, 0, 0, 0, 0], [0, 0, -0.25]))
    assert_allclose(moved.yaws, [0, 0, turn, -turn, 0, 0], atol=1e-6)
    assert_allclose(moved.pitches, [0, 0, 0, 0, turn, -turn])
    assert not moved.collided.any() and not zeros.any()


def test_stopping_and_looking_do_not_snap_the_agent(square):
    positions, zeros = np.float32([[2, 0.7, 2]] * 3), np.zeros(3)
    moved = move(square, positions, zeros, zeros, [Action.STOP, Action.LOOK_UP, Action.LOOK_DOWN], sliding=True)
    assert_array_equal(moved.positions, positions)


def test_many_turns_wrap_and_hardly_drift(square):
    position, yaw = square.snap([2, 0, 2]), [0.3]
    for _ in range(1200):
        yaw = move(square, position, yaw, 0, Action.TURN_LEFT, sliding=True).yaws
        assert abs(yaw[0]) <= np.pi
    assert yaw == pytest.approx([0.3], abs=1e-4)


@pytest.mark.parametrize(("sliding", "x"), [(True, 2 - 0.25 * np.sin(0.5)), (False, 2 - 0.1 * np.tan(0.5))])
def test_a_wall_turns_or_stops_the_step(square, sliding, x):
    moved = move(square, [2, 0.2, 0.25], 0.5, 0, Action.MOVE_FORWARD, sliding)
    assert_allclose(moved.positions, [[x, 0.2, 0.15]], atol=1e-5)
    assert moved.collided


def test_an_agent_that_hit_a_wall_can_walk_away(house):
    navmesh, rng = NavMesh.load(house / "objectnav.navmesh"), np.random.default_rng(0)
    starts, yaws = navmesh.random_points(3000, rng), rng.uniform(-np.pi, np.pi, 3000)
    first = move(navmesh, starts, yaws, 0 * yaws, np.ones(3000), sliding=False)
    at_walls, yaws = first.positions[first.collided], yaws[first.collided]

    def trapped_share(sticky_walls):
        ends = [
            move(navmesh, at_walls, yaws + turn, 0 * yaws, np.ones(len(yaws)), False, sticky_walls).positions
            for turn in np.radians(range(0, 360, 30))
        ]
        assert navmesh.is_navigable(np.concatenate(ends)).all()
        return np.mean(np.abs(ends - at_walls)[..., ::2].max((0, 2)) < 1e-3)

    assert trapped_share(sticky_walls=True) > 0.3
    assert trapped_share(sticky_walls=False) == 0


def test_freeing_an_agent_does_not_let_it_slide(square):
    position = move(square, [2, 0.2, 0.25], 0.5, 0, Action.MOVE_FORWARD, sliding=False).positions
    pushed = move(square, position, 0.5, 0, Action.MOVE_FORWARD, sliding=False)
    assert_allclose(pushed.positions, position, atol=1e-6)
    assert pushed.collided
    away = move(square, position, np.pi, 0, Action.MOVE_FORWARD, sliding=False)
    assert_allclose(away.positions - position, [[0, 0, 0.25]], atol=1e-6)
    assert not away.collided


def test_bad_actions_and_counts_are_refused(square):
    with pytest.raises(OvrlError, match="unknown"):
        move(square, [2, 0, 2], 0, 0, 6, sliding=True)
    with pytest.raises(OvrlError, match="2 positions"):
        move(square, [[2, 0, 2]] * 2, [0], [0, 0], [1, 1], sliding=True)
