import json
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch

import ovrl
from ovrl.cli import main
from ovrl.errors import OvrlError
from ovrl.mapping.grid import CONFIRMED, EXPLORED, SUSPECTED
from ovrl.mapping.labels import SimulatorLabels
from ovrl.models.ecl_encoders import load_point_encoder
from ovrl.models.encoder import load_backbone
from ovrl.runs.metrics import read_metrics
from ovrl.sim.backend import Action, open_backend
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.navigation import Navigation
from ovrl.training.checkpoints import load_checkpoint
from ovrl_finetune.modular.agent import Mind, ModularAgent, pursue
from ovrl_finetune.modular.config import ModularConfig
from ovrl_finetune.modular.networks import Situation, load_modular
from ovrl_finetune.modular.training import starting_policy


@pytest.fixture(scope="module")
def trained(command, pretrained, tmp_path_factory):
    out = tmp_path_factory.mktemp("modular")
    main(command("modular", out, f"--encoder={pretrained}", "--labels=simulator"))
    return out


def same(first, second):
    return all(torch.equal(each, second.state_dict()[name]) for name, each in first.state_dict().items())


def test_both_policies_start_from_the_encoders_and_both_learn(pretrained, trained):
    points, config = load_point_encoder(pretrained), ModularConfig(encoder=str(pretrained))
    policy, _ = starting_policy(config, points.categories[::-1], quiet=True)
    assert same(policy.encoder.backbone, load_backbone(pretrained)[0]) and policy.spec.categories == points.categories
    learned = load_modular(trained)[0]
    for name in ("exploration", "identification"):
        assert same(policy.get_submodule(name).points, points) and not same(learned.get_submodule(name).points, points)
    assert (policy.exploration.actor.out_features, policy.identification.actor.out_features) == (8, 11)

    elsewhere, _ = starting_policy(config, [*points.categories[1:], "sink"], quiet=True)
    assert same(elsewhere.encoder.backbone, policy.encoder.backbone) and elsewhere.exploration.points.width == 1024


def test_it_finds_objects_and_its_rows_do_not_depend_on_the_batch(trained):
    rows = []
    for size, videos in ((1, 0), (4, 1)):
        main(f"evaluate --run {trained} --out {size} --limit 4 --environments {size} --videos {videos}".split())
        rows.append(Path(f"{size}/episodes.jsonl").read_text())
    results = json.loads(Path("4/results.json").read_text())
    assert rows[0] == rows[1] and results["believed_success"] >= results["success"] >= 0.75
    assert (
        results["baselines"]["oracle"]["distance_to_success"]
        == 0
        < results["baselines"]["random"]["distance_to_success"]
    )
    assert "upper bound" in Path("4/report.html").read_text()
    assert next(imageio_ffmpeg.read_frames(f"4/{results['videos'][0]['file']}"))["size"] == (880, 264)


def test_it_never_asks_the_navmesh_and_replays_its_own_choices(trained, tiny_benchmark):
    policy, backend, episodes = (
        load_modular(trained)[0],
        open_backend(),
        ovrl.load_episodes(tiny_benchmark / "objectnav/val"),
    )
    navigation, episode = Navigation(OBJECTNAV, backend, 1), max(episodes, key=lambda each: each.geodesic_distance)
    navigation.begin(0, navigation.prepare(episode, episodes.scene_path(episode.scene_id)))

    class Only:
        def __init__(self, whole, *names):
            vars(self).update({name: getattr(whole, name) for name in names})

    sensors = Only(navigation, "task", "scenes", "positions", "yaws", "poses", "steps")
    sensors.backend, sensors.trials = Only(backend, "render"), {0: Only(navigation.trials[0])}
    sensors.trials[0].episode = Only(episode, "category")
    agent, decisions = ModularAgent(policy, SimulatorLabels(backend, policy.spec.categories), 1), []
    agent.begin(sensors, navigation.slots, [0])
    for step in range(15):
        agent.observe(sensors, navigation.slots)
        if step % 5 == 0:
            decisions.append(agent.decide(sensors, navigation.slots))
        navigation.step(navigation.slots, agent.move(navigation.slots))
    assert navigation.path_lengths[0] > 0

    situations = Situation(*map(torch.cat, zip(*(each.situation for each in decisions), strict=True)))
    for kind, replayed in enumerate(policy(situations, torch.ones_like(agent.states_2ED))):
        acted = torch.cat([each.choices[kind].values_TB for each in decisions])
        assert torch.allclose(replayed.values_TB, acted, atol=1e-5)


def test_a_goal_is_trusted_only_at_the_threshold_and_dismissed_if_reached_below_it():
    layers, here = np.zeros((EXPLORED, 80, 80), np.uint8), np.array([40.5, 40.5])
    layers[SUSPECTED, 38, 40], layers[CONFIRMED, 38, 40] = 255, round(0.7 * 255)

    def act(threshold, position):
        mind = Mind(None, threshold=threshold, far_goal_2=np.array([40.0, 400.0]))
        return pursue(mind, np.zeros(2, int), layers, position, 0), mind.pursuit, len(mind.dismissed)

    assert act(0.7, here) == (Action.STOP, "confirmed", 0)
    assert act(0.75, here + np.array([20, 0])) == (Action.MOVE_FORWARD, "suspected", 0)
    assert act(0.75, here) == (Action.TURN_RIGHT, "exploring", 1)


def test_with_a_detector_it_resumes_and_keeps_its_own_copy(command, pretrained, detector, stop_after):
    words = command("modular", "run", f"--encoder={pretrained}", f"--labels={detector}", "--agent.directions=4")
    stop_after(1, words)
    assert load_checkpoint(Path("run"))["counters"]["updates"] == 1
    main(words)
    assert read_metrics(Path("run"))[-1]["step"] >= 40
    assert Path("run/detector.safetensors").read_bytes() == (detector / "detector.safetensors").read_bytes()
    assert load_modular(Path("run"))[0].exploration.actor.out_features == 4
    options = "--limit 1 --videos 0 --baselines false --labels simulator --random_directions true"
    main(f"evaluate --run run/policy.safetensors --out scores {options}".split())
    results = json.loads(Path("scores/results.json").read_text())
    assert (results["task"], results["labels"], results["random_directions"]) == (
        "objectnav_modular",
        "simulator",
        True,
    )


@pytest.mark.slow
def test_two_devices(command, pretrained):
    main(command("modular", "run", f"--encoder={pretrained}", "--labels=simulator", "--devices=2"))
    assert load_modular(Path("run"))[1].steps >= 40


def test_bad_input_is_refused(command, refused, pretrained, trained):
    line = refused(command("modular", "run", f"--encoder={pretrained}"))
    assert "TASK=detection" in line and "LABELS=simulator" in line
    assert "detector.safetensors" in refused(
        command("modular", "run", f"--encoder={pretrained}", f"--labels={pretrained}")
    )
    with pytest.raises(OvrlError, match="modular agent"):
        ovrl.load_agent(trained)
