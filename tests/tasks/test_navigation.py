import math
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ovrl.models.views import fit_square
from ovrl.sim.backend import OBJECTNAV_CAMERA, Action, Camera, open_backend
from ovrl.tasks.baselines import OracleAgent
from ovrl.tasks.definitions import IMAGENAV, OBJECTNAV
from ovrl.tasks.episodes import Episode
from ovrl.tasks.navigation import Navigation, UnreachableGoal
from ovrl.tasks.rewards import GoalOffset, RewardConfig, reward
from ovrl.tasks.rota import Rota
from ovrl.tasks.sensors import gps_and_compass, square_views

STOP, FORWARD, LEFT, RIGHT, UP, DOWN = Action
FIRST = np.array([0])


@pytest.fixture(scope="module")
def backend():
    with closing(open_backend()) as opened:
        yield opened


def start(backend, hall, task, goals, yaw=0.0, goal_yaw=0.0, at=(0, 0)):
    """Goals and the start are (x, z) on the floor."""
    on_floor = backend.pathfinder(hall, task.body).snap([[x, 0, z] for x, z in [at, *goals]])
    episode = Episode(0, "hall.glb", on_floor[0], yaw, on_floor[1:], "chair" if task.name == "objectnav" else None)
    navigation = Navigation(task, backend, 1)
    navigation.begin(0, navigation.prepare(episode, hall, goal_yaw))
    return navigation


def walk(navigation, actions):
    ended = [navigation.step(FIRST, np.array([action]))[0] for action in actions]
    return {name: values[0] for name, values in navigation.measures(FIRST).items()} | {"ended": ended}


def test_a_straight_walk_has_full_spl(backend, hall):
    measures = walk(start(backend, hall, IMAGENAV, [(0, -3)]), [FORWARD] * 10 + [STOP])
    assert measures["ended"] == [False] * 10 + [True]
    assert measures["success"] and measures["angle_success"]
    assert (measures["spl"], measures["steps"], measures["collisions"]) == (1, 11, 0)
    assert measures["distance_to_goal"] == pytest.approx(0.5, abs=1e-4)
    assert measures["soft_spl"] == pytest.approx(1 - 0.5 / 3, abs=1e-4)


def test_a_detour_lowers_spl_and_a_wrong_heading_loses_angle_success(backend, hall):
    away_and_back = [FORWARD] * 4 + [LEFT] * 6 + [FORWARD] * 12 + [STOP]
    measures = walk(start(backend, hall, IMAGENAV, [(0, 2)]), away_and_back)
    assert measures["success"] and not measures["angle_success"]
    assert measures["spl"] == pytest.approx(2 / 4, abs=1e-4)


def test_success_needs_a_stop_and_soft_spl_does_not(backend, hall):
    measures = walk(start(backend, hall, replace(IMAGENAV, max_steps=8), [(0, -2)]), [FORWARD] * 8)
    assert measures["ended"][-1] and not measures["success"]
    assert (measures["spl"], measures["soft_spl"]) == (0, pytest.approx(1, abs=1e-4))


@pytest.mark.parametrize(("goal_z", "success"), [(-1.09, True), (-1.11, False)])
def test_objectnav_succeeds_within_10_cm_of_the_nearest_view_point(backend, hall, goal_z, success):
    measures = walk(start(backend, hall, OBJECTNAV, [(3, 3), (0, goal_z)]), [FORWARD] * 4 + [STOP])
    assert measures["success"] == success


def test_only_imagenav_slides_along_a_wall(backend, hall):
    for task, slides in ((IMAGENAV, True), (OBJECTNAV, False)):
        navigation = start(backend, hall, task, [(0, 0)], yaw=math.radians(30), at=(0, -4.5))
        walk(navigation, [FORWARD] * 3)
        before = navigation.positions[0].copy()
        assert walk(navigation, [FORWARD] * 2)["collisions"] >= 2
        assert before[0] - navigation.positions[0, 0] == pytest.approx(0.25 * slides, abs=1e-3)


def test_gps_and_compass_are_in_the_start_frame(backend, hall):
    navigation = start(backend, hall, OBJECTNAV, [(3, 3)], yaw=math.pi / 2, at=(1, 1))
    walk(navigation, [FORWARD] * 4 + [RIGHT] * 3 + [UP] + [FORWARD] * 2)
    np.testing.assert_allclose(navigation.positions[0, ::2], [0, 0.5], atol=1e-5)
    np.testing.assert_allclose(navigation.poses(FIRST)[0], [1, 0.5, -math.pi / 2], atol=1e-5)
    assert navigation.pitches[0] == pytest.approx(math.radians(30))


def test_the_compass_wraps():
    still = np.zeros((1, 3))
    assert gps_and_compass(still, np.array([-3.0]), still, np.array([3.0]))[0, 2] == pytest.approx(math.tau - 6)


def test_the_goal_image_is_what_the_agent_sees_from_the_goal(backend, hall):
    navigation, view = start(backend, hall, IMAGENAV, [(0, -1)], goal_yaw=math.radians(30)), (Camera(32, 32, 90), 32)
    goal = navigation.goal_views(FIRST, *view).int()
    assert (navigation.views(FIRST, *view) - goal).abs().max() > 20
    walk(navigation, [FORWARD] * 4 + [LEFT])
    assert (navigation.views(FIRST, *view) - goal).abs().max() <= 1


def test_an_unreachable_goal_is_named(backend, hall):
    episode = Episode(7, "hall.glb", np.zeros(3, np.float32), 0.0, np.array([[40, 0, 0]], np.float32))
    with pytest.raises(UnreachableGoal, match=r"episode 7 in .*hall\.glb"):
        Navigation(IMAGENAV, backend, 1).prepare(episode, hall)


def test_environments_in_different_scenes_step_as_they_would_alone(backend, hall, house):
    rng, scenes = np.random.default_rng(0), [hall, house / "house.glb", hall]
    together, alone = Navigation(IMAGENAV, backend, 3), [Navigation(IMAGENAV, backend, 1) for _ in scenes]
    for slot, scene in enumerate(scenes):
        point = backend.pathfinder(scene, IMAGENAV.body).random_points(1, rng)
        trial = together.prepare(Episode(slot, "", point[0], 1.0, point), scene)
        together.begin(slot, trial)
        alone[slot].begin(0, trial)
    for actions in rng.choice([FORWARD, FORWARD, LEFT], (40, 3)):
        together.step(together.slots, actions)
        for slot, single in enumerate(alone):
            single.step(FIRST, actions[slot : slot + 1])
    np.testing.assert_array_equal(together.positions, [single.positions[0] for single in alone])
    np.testing.assert_array_equal(together.distances, [single.distances[0] for single in alone])


@pytest.mark.parametrize(("task", "goal_count"), [(IMAGENAV, 1), (OBJECTNAV, 20)])
def test_one_call_for_all_scenes_equals_asking_each_pathfinder(backend, hall, house, task, goal_count):
    rng, size = np.random.default_rng(0), 12
    fast, plain = Navigation(task, backend, size), Navigation(task, SimpleNamespace(), size)

    def begin(slot):
        scene = [hall, house / "house.glb"][rng.integers(2)]
        points = backend.pathfinder(scene, task.body).random_points(goal_count + 1, rng)
        try:
            trial = fast.prepare(Episode(slot, "", points[0], rng.uniform(0, 6), points[1:]), scene)
        except UnreachableGoal:
            return begin(slot)
        for navigation in (fast, plain):
            navigation.begin(slot, trial)

    for slot in range(size):
        begin(slot)
    for _ in range(150):
        slots = rng.permutation(size)[: rng.integers(size + 1)]
        actions = rng.choice([FORWARD] * 30 + [LEFT, RIGHT] * 3 + [UP, STOP], len(slots))
        ended = fast.step(slots, actions)
        np.testing.assert_array_equal(ended, plain.step(slots, actions))
        for name in ("positions", "yaws", "distances", "path_lengths", "collisions"):
            np.testing.assert_array_equal(getattr(fast, name), getattr(plain, name), name)
        for slot in slots[ended].tolist():
            begin(slot)
    assert fast.collisions.any() and (fast.distances != fast.start_distances).any()


@pytest.mark.parametrize(("camera", "size"), [(OBJECTNAV_CAMERA, 256), (Camera(86, 64, 79), 64)])
def test_rendering_only_the_crop_equals_cropping_the_full_frame(backend, house, camera, size):
    pose = [house / "house.glb"], np.array([[4.0, 1, 3]]), np.array([2.0]), np.array([0.5])
    difference = square_views(backend, *pose, camera, size).int() - fit_square(backend.render(*pose, camera).rgb, size)
    assert (difference.abs() > 1).float().mean() < 1e-3


def test_fitting_keeps_the_authors_columns():
    frames = torch.randint(256, (1, 480, 640, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    resized = torch.nn.functional.interpolate(frames.permute(0, 3, 1, 2).float(), (256, 341), mode="bilinear")
    assert torch.equal(fit_square(frames, 256), resized[..., 42:298].round().byte().permute(0, 2, 3, 1))


def test_the_oracle_recovers_when_its_advice_is_ignored(backend, hall):
    navigation, oracle = start(backend, hall, IMAGENAV, [(3, 2)], goal_yaw=2.0), OracleAgent()
    oracle.begin(navigation, FIRST)
    for step in range(100):
        advice = oracle.act(navigation, FIRST)
        if navigation.step(FIRST, np.array([RIGHT]) if step in (3, 8, 9) else advice)[0]:
            break
    assert navigation.measures(FIRST)["angle_success"][0]


def rewards_of(navigation, actions, **settings):
    def offset():
        return GoalOffset(navigation.distances.copy(), navigation.angles_to_goal(FIRST))

    rewards = []
    for action in actions:
        before = offset()
        navigation.step(FIRST, np.array([action]))
        rewards.append(reward(RewardConfig(**settings), before, offset(), navigation.stopped)[0])
    return rewards


def test_rewards_match_a_hand_worked_episode(backend, hall):
    def episode(**settings):
        navigation = start(backend, hall, IMAGENAV, [(0, -1.1)], goal_yaw=math.radians(40))
        return rewards_of(navigation, [FORWARD, LEFT, STOP], **settings)

    turn, entering = math.radians(30), math.radians(180 - 40)
    assert episode(kind="distance") == pytest.approx([0.24, -0.01, 4.99], abs=1e-4)
    assert episode(kind="potential") == pytest.approx([0.24 + entering, turn - 0.01, 9.99], abs=1e-4)
    assert episode(kind="zer") == pytest.approx([0.24, turn - 0.01, 9.99], abs=1e-4)
    assert episode(kind="sparse") == [0, 0, 5]
    assert episode(radius=0.8)[-1] == pytest.approx(-0.01)  # 0.85 m away: neither terminal reward is paid


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_shaping_sums_to_zero_over_any_closed_walk(backend, hall, seed):
    out = [FORWARD, *np.random.default_rng(seed).choice([FORWARD, FORWARD, LEFT, RIGHT], 20).tolist()]
    back = [{LEFT: RIGHT, RIGHT: LEFT}.get(action, action) for action in reversed(out)]
    navigation = start(backend, hall, IMAGENAV, [(0.1, -1.2)], goal_yaw=1.0)
    rewards = rewards_of(navigation, out + [LEFT] * 6 + back + [LEFT] * 6, slack=0)
    assert max(rewards) > 0.1 and sum(rewards) == pytest.approx(0, abs=1e-4)


def test_the_loop_of_appendix_f_earns_reward_under_zer_alone(backend, hall):
    # Enter facing away from the goal's heading, turn to it, leave, and turn back outside the radius.
    loop = [FORWARD] + [LEFT] * 6 + [FORWARD] + [LEFT] * 6
    earned = {
        kind: sum(rewards_of(start(backend, hall, IMAGENAV, [(0, -1.1)], goal_yaw=math.pi), loop * 3, kind=kind))
        for kind in ("zer", "potential", "distance")
    }
    slack = -0.01 * 3 * len(loop)
    assert earned == pytest.approx({"zer": 3 * math.pi + slack, "potential": slack, "distance": slack}, abs=1e-3)


def test_a_rota_stays_in_a_scene_and_visits_them_all():
    rota = Rota(3, lambda scene: [(scene, index) for index in range(50)], 100, np.random.default_rng(0))
    played = [rota.next(10) for _ in range(24)]
    visits = [scene for index, (scene, _) in enumerate(played) if index == 0 or scene != played[index - 1][0]]
    assert sorted(visits) == [0, 1, 2] and len(set(played)) == len(played)
