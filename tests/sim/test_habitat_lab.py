"""The same actions on the same episodes, scored by both back ends and by habitat-lab. Run with `-m slow -s`."""

from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from ovrl.cli import main
from ovrl.sim.backend import Action, open_backend
from ovrl.sim.oracle import plan
from ovrl.tasks.definitions import TASKS
from ovrl.tasks.episodes import load_episodes
from ovrl.tasks.navigation import Navigation
from ovrl_collect.houses.writing import write_dataset_config, write_house

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("habitat_sim"), reason="habitat-sim is not installed"),
]
HOUSES, EPISODES_A_HOUSE, WANDERING_STEPS = 4, 25, 40
MEASURES = ["success", "spl", "soft_spl", "distance_to_goal"]
MOVES = [Action.MOVE_FORWARD, Action.TURN_LEFT, Action.TURN_RIGHT]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("agreement")
    for seed in range(HOUSES):
        write_house(root / "houses" / "val" / f"{seed:05d}-house{seed}", seed)
    write_dataset_config(root / "houses", ["val"])
    sizes = ["--validation", str(EPISODES_A_HOUSE), "--workers", "0"]
    main(["episodes", "--scenes", str(root / "houses"), "--out", str(root / "episodes"), *sizes])
    return root


@pytest.fixture(scope="module", params=list(TASKS))
def task(request):
    return TASKS[request.param]


@pytest.fixture(scope="module")
def episodes(folder, task):
    return load_episodes(folder / "episodes" / task.name / "val")


@pytest.fixture(scope="module", params=["oracle", "wandering, then oracle", "wandering"])
def scripts(request, task, episodes):
    """A list of actions for each episode. Wandering is random, and hits walls."""
    rng, result = np.random.default_rng(0), []
    with closing(open_backend("embedded")) as backend:
        navigation = Navigation(task, backend, 1)
        for episode in episodes:
            navigation.begin(0, trial := navigation.prepare(episode, episodes.scene_path(episode.scene_id)))
            actions = rng.choice(MOVES, WANDERING_STEPS * ("wandering" in request.param), p=[0.6, 0.2, 0.2]).tolist()
            for action in actions:
                navigation.step(navigation.slots, np.array([action]))
            if "oracle" in request.param:
                pose = navigation.positions[0], navigation.yaws[0]
                rules = {"radius": task.success_distance, "sliding": task.body.sliding, "max_steps": 400}
                actions += plan(trial.pathfinder, trial.goals, *pose, **rules).actions.tolist()
            result.append([*actions, Action.STOP])
    print(f"\n{task.name}, {request.param}: {len(result)} episodes, {sum(map(len, result))} actions")
    return result


def play(sim, task, episodes, scripts):
    """[episodes, measures]"""
    rows = []
    with closing(open_backend(sim)) as backend:
        navigation = Navigation(task, backend, 1)
        for episode, actions in zip(episodes, scripts, strict=True):
            navigation.begin(0, navigation.prepare(episode, episodes.scene_path(episode.scene_id)))
            for action in actions:
                navigation.step(navigation.slots, np.array([action]))
            measures = navigation.measures(navigation.slots)
            rows.append([measures[name][0] for name in MEASURES])
    return np.array(rows, float)


def play_in_lab(task, episodes, scripts):
    """habitat-lab reads the episode files itself, and runs its own agent and measures."""
    import habitat
    from habitat.config.default_structured_configs import SoftSPLMeasurementConfig

    benchmark = {"imagenav": "imagenav/imagenav_gibson", "objectnav": "objectnav/objectnav_hm3d"}[task.name]
    config = habitat.get_config(f"benchmark/nav/{benchmark}.yaml")
    with habitat.config.read_write(config):
        settings = config.habitat
        settings.dataset.data_path = str(episodes.path / "val.json.gz")
        settings.dataset.scenes_dir = str(episodes.scenes)
        settings.simulator.turn_angle, settings.simulator.habitat_sim_v0.gpu_device_id = 30, -1
        settings.task.measurements.pop("top_down_map", None)
        settings.task.measurements["soft_spl"] = SoftSPLMeasurementConfig()
        if task.name == "imagenav":
            settings.task.measurements.success.success_distance = 1.0  # the paper's, in place of PointNav's 0.2 m
        agent = settings.simulator.agents.main_agent
        del agent.sim_sensors["depth_sensor"]
        agent.sim_sensors.rgb_sensor.width = agent.sim_sensors.rgb_sensor.height = 4
    rows = []
    with habitat.Env(config) as env:
        by_start = {np.float32(each.start_position).tobytes(): each for each in env.episodes}
        for episode, actions in zip(episodes, scripts, strict=True):
            env.current_episode = by_start[np.float32(episode.start_position).tobytes()]
            env.reset()
            for action in actions:
                env.step(Action(action).name.lower())
            rows.append([env.get_metrics()[name] for name in MEASURES])
    return np.array(rows, float)


def compare(name, theirs, ours):
    """The share of episodes with the same measures."""
    gaps = np.abs(theirs - ours)
    same = (gaps < 1e-4).all(1)
    print(
        f"  success and SPL: embedded {ours[:, 0].mean():.4f} {ours[:, 1].mean():.4f}, "
        f"{name} {theirs[:, 0].mean():.4f} {theirs[:, 1].mean():.4f}; "
        f"{same.sum()} of {len(same)} episodes the same; largest SPL gap {gaps[:, 1].max():.1e}"
    )
    return same.mean()


def test_both_back_ends_give_the_same_scores(task, episodes, scripts):
    assert compare("habitat", *(play(sim, task, episodes, scripts) for sim in ("habitat", "embedded"))) == 1


@pytest.mark.skipif(not find_spec("habitat"), reason="habitat-lab is not installed")
def test_habitat_lab_gives_the_same_scores(task, episodes, scripts):
    theirs = play_in_lab(task, episodes, scripts)
    compare("habitat-lab, against our default walls", theirs, play("embedded", task, episodes, scripts))
    sticky = replace(task, body=replace(task.body, sticky_walls=True))
    assert compare("habitat-lab", theirs, play("embedded", sticky, episodes, scripts)) == 1
