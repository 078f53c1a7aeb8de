import json
from contextlib import closing

import imageio_ffmpeg
import numpy as np
import pytest
import torch

import ovrl
from ovrl.cli import main
from ovrl.models.policy_file import load_policy, save_policy
from ovrl.sim.backend import Action, open_backend
from ovrl.tasks.navigation import Navigation
from ovrl_finetune.evaluation import evaluator
from ovrl_finetune.evaluation.scores import summarise


def evaluate(out, options):
    main(["evaluate", "--out", str(out), *options.split()])
    rows = [json.loads(line) for line in (out / "episodes.jsonl").read_text().splitlines()]
    return json.loads((out / "results.json").read_text()), rows


def test_intervals_match_hand_worked_cases():
    summary = summarise([{"success": index < 8, "steps": steps} for index, steps in enumerate([9, 11] * 5)])
    assert summary["intervals"]["success"] == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert summary["intervals"]["steps"] == pytest.approx([10 - 2.262 / 3, 10 + 2.262 / 3], abs=1e-3)


@pytest.mark.parametrize("task", ["imagenav", "objectnav"])
def test_each_episode_is_scored_once_between_the_floor_and_the_ceiling(tiny_benchmark, tmp_path, task):
    results, rows = evaluate(
        tmp_path, f"--agent stop --task {task} --episodes {tiny_benchmark} --environments 3 --videos 1"
    )
    episodes = ovrl.load_episodes(tiny_benchmark / task / "val")
    assert [(row["scene_id"], row["episode"]) for row in rows] == [(each.scene_id, each.id) for each in episodes]
    assert (results["episodes"], results["success"], results["soft_spl"], results["steps"]) == (8, 0, 0, 1)
    assert results["baselines"]["oracle"]["success"] == 1 and results["baselines"]["oracle"]["spl"] > 0.85
    assert results["baselines"]["random"]["success"] <= 0.25
    assert (results["data_hash"], results["sliding"]) == (episodes.digest, task == "imagenav")
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / results["videos"][0]["file"])[0] > 1


@pytest.fixture(scope="module", params=["imagenav", "objectnav"])
def lively(request, finetune, tiny_benchmark, tmp_path_factory):
    """A policy whose actions depend strongly on what it sees, and its rows."""
    folder = tmp_path_factory.mktemp("lively")
    finetune(folder / "run", f"--task {request.param} --steps 32")
    policy, provenance = load_policy(folder / "run")
    torch.nn.init.normal_(policy.actor.weight, std=2, generator=torch.Generator().manual_seed(0))
    policy.actor.weight.data[Action.STOP] = 0
    save_policy(folder / "policy.safetensors", policy, provenance)
    options = (
        f"--run {folder}/policy.safetensors --episodes {tiny_benchmark} --sample true --baselines false --videos 0"
    )
    return folder / "policy.safetensors", options, evaluate(folder / "scores", f"{options} --environments 8")[1]


def test_rows_do_not_depend_on_the_batch_size_or_on_a_resume(lively, tmp_path, monkeypatch):
    _, options, rows = lively
    write_json = evaluator.write_json

    def write_and_die(*arguments):
        write_json(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(evaluator, "write_json", write_and_die)
        evaluate(tmp_path, f"{options} --environments 1")
    assert evaluate(tmp_path, f"{options} --environments 3")[1] == rows
    assert len({row["actions"] for row in rows}) > 4


def test_load_agent_takes_the_evaluators_actions(lively, tiny_benchmark):
    path, _, rows = lively
    agent = ovrl.load_agent(path, sample=True)
    task, camera, slot = agent.spec.rules, agent.spec.camera, np.array([0])
    episodes = ovrl.load_episodes(tiny_benchmark / task.name / "val")
    with closing(open_backend()) as backend:
        navigation = Navigation(task, backend, 1)
        for episode, row in zip(episodes, rows, strict=True):
            scene = episodes.scene_path(episode.scene_id)
            navigation.begin(0, navigation.prepare(episode, scene))
            goal = backend.render([scene], task.eyes(episode.goals[:1]), [episode.goal_yaw], None, camera).rgb[0]
            agent.reset(episode.category or goal, row["seed"])
            for expected in row["actions"][:40]:
                rgb = backend.render(
                    [scene], task.eyes(navigation.positions), navigation.yaws, navigation.pitches, camera
                ).rgb
                pose = navigation.poses(slot)[0]
                assert agent.act(rgb[0].numpy(), pose[:2], pose[2]) == int(expected)
                navigation.step(slot, np.array([int(expected)]))


def test_two_devices_give_the_same_rows_and_sliding_can_be_overridden(tiny_benchmark, tmp_path):
    options = f"--agent random --task imagenav --episodes {tiny_benchmark} --baselines false --videos 0"
    _, rows = evaluate(tmp_path / "one", options)
    assert evaluate(tmp_path / "two", f"{options} --devices 2")[1] == rows
    results, stuck = evaluate(tmp_path / "stuck", f"{options} --sliding false")
    assert not results["sliding"] and stuck != rows
    assert [row["actions"] for row in stuck] == [row["actions"] for row in rows]


def test_a_policy_for_another_task_is_refused(cloned, tmp_path, capsys):
    with pytest.raises(SystemExit):
        evaluate(tmp_path, f"--run {cloned} --task imagenav")
    assert "is an objectnav policy, not imagenav" in capsys.readouterr().err
