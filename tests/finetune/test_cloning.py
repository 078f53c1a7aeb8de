import gzip
import json
import math
import shutil
import signal
from contextlib import closing

import numpy as np
import pytest
import torch

import ovrl
from ovrl.cli import main
from ovrl.models.policy_file import load_policy
from ovrl.runs.metrics import MetricsLog, read_metrics
from ovrl.sim.backend import Action, open_backend
from ovrl.tasks.definitions import OBJECTNAV
from ovrl_finetune.cloning import cloning_loss, inflection_weights, previous_actions
from ovrl_finetune.demonstrations import DIVERGED, replay_all
from ovrl_finetune.splits import open_split

STOP, FORWARD, LEFT, *_ = Action


def test_previous_actions_and_weights_match_a_hand_worked_case():
    labels = np.array([FORWARD, FORWARD, LEFT, STOP, LEFT, STOP], np.uint8)
    previous = previous_actions(labels, np.array([4, 2]))
    assert previous.tolist() == [0, FORWARD + 1, FORWARD + 1, LEFT + 1, 0, LEFT + 1]
    assert inflection_weights(torch.tensor(labels), torch.tensor(previous), 3.0).tolist() == [1, 1, 3, 3, 1, 3]


def test_the_loss_is_a_weighted_mean_in_each_environment():
    logits = torch.tensor([[[0.5, 0.5], [0.5, 0.5]], [[0.25, 0.75], [0.5, 0.5]]]).log()
    loss = cloning_loss(logits, torch.zeros(2, 2, dtype=torch.long), torch.tensor([[1.0, 1.0], [3.0, 1.0]]))
    assert loss.item() == pytest.approx(((math.log(2) + 3 * math.log(4)) / 4 + math.log(2)) / 2)


@pytest.fixture
def edited(tiny_benchmark, tmp_path):
    """Replay a copy of the demonstrations after `change(records of the first scene)`."""

    def replay(change):
        split = shutil.copytree(tiny_benchmark / "demonstrations" / "train", tmp_path / "train")
        first = min((split / "content").iterdir())
        document = json.loads(gzip.decompress(first.read_bytes()))
        change(document["episodes"])
        first.write_bytes(gzip.compress(json.dumps(document).encode()))
        episodes = open_split(split, "demonstrations", tiny_benchmark.parent / "houses")
        with closing(open_backend()) as backend:
            found = replay_all(episodes, episodes.scene_ids, backend, OBJECTNAV, episodes.categories.__getitem__)
        return *found, document["episodes"][0]

    return replay


def test_the_placeholder_is_never_played_and_each_label_goes_with_the_pose_before_it(edited):
    replays, report, record = edited(lambda records: None)
    steps, length = record["reference_replay"], replays.lengths_D[0]
    assert steps[0]["action"] == "STOP" and length == len(steps) - 1
    assert [Action(action).name for action in replays.actions_N[:length]] == [step["action"] for step in steps[1:]]
    expected = [record["start_position"], *(step["agent_state"]["position"] for step in steps[1:-1])]
    np.testing.assert_allclose(replays.positions_N3[:length], expected, atol=2e-3)
    assert (report.replayed, report.succeeded, report.dropped) == (6, 6, {})


def test_flawed_demonstrations_are_counted_and_named(edited, caplog):
    def spoil(records):
        records[0]["reference_replay"][2]["action"] = "GRAB_RELEASE"
        records[1]["reference_replay"][2]["agent_state"]["position"][0] += 1

    replays, report, _ = edited(spoil)
    assert report.dropped == {DIVERGED: 1, "unknown action": 1} and len(replays.lengths_D) == 4
    assert "GRAB_RELEASE" in caplog.text


def test_training_stops_if_few_demonstrations_succeed(edited):
    def cut(records):
        for record in records:
            del record["reference_replay"][2:-1]

    with pytest.raises(ovrl.OvrlError, match=r"only 50\.0% of 6 demonstrations replay to success"):
        edited(cut)


def test_a_missing_scene_is_named(edited):
    with pytest.raises(ovrl.OvrlError, match=r"needs the scene .*gone\.glb"):
        edited(lambda records: records[0].update(scene_id="gone.glb"))


def test_episodes_for_the_other_version_of_hm3d_are_refused(tiny_benchmark, tmp_path):
    shutil.copytree(tiny_benchmark.parent / "houses", tmp_path / "hm3d-0.2")
    (tmp_path / "scenes").symlink_to("hm3d-0.2")
    split = shutil.copytree(tiny_benchmark / "objectnav" / "val", tmp_path / "hm3d" / "v1" / "val")
    with pytest.raises(ovrl.OvrlError, match=r"made for HM3D v0\.1, but the scenes are v0\.2"):
        open_split(split, "objectnav", tmp_path / "scenes")


def test_episodes_for_another_mesh_are_refused(edited):
    def lift(records):
        records *= 2
        for record in records:
            record["start_position"][1] += 20

    with pytest.raises(ovrl.OvrlError, match="only 0% of the episodes' starts are navigable"):
        edited(lift)


def test_a_run_stopped_by_sigterm_resumes_to_the_same_weights(finetune, cloned, tmp_path, monkeypatch):
    log = MetricsLog.log
    monkeypatch.setattr(
        MetricsLog,
        "log",
        lambda self, step, row: log(self, step, row) or (step == 64 and signal.raise_signal(signal.SIGTERM)),
    )
    with pytest.raises(SystemExit):
        finetune(tmp_path, "--steps 160")
    assert len(read_metrics(tmp_path)) == 2 and not (tmp_path / "policy.safetensors").exists()
    torch.testing.assert_close(finetune(tmp_path, "--steps 160"), load_policy(cloned)[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("change", ["--devices 2", "--batch.frames_at_once 8"])
def test_devices_and_accumulation_do_not_change_the_result(finetune, cloned, tmp_path, change):
    torch.testing.assert_close(
        finetune(tmp_path, f"--steps 160 {change}"), load_policy(cloned)[0].state_dict(), rtol=0, atol=2e-4
    )


def test_a_tiny_agent_fits_a_few_demonstrations_and_then_solves_them(finetune, tiny_benchmark, tmp_path):
    plain = "--agent.jitter 0 --agent.shift 0 --agent.visual_size 64 --agent.hidden_size 64 --batch.rollout 32"
    finetune(tmp_path / "run", f"--max_scenes 1 --steps 44800 --optimiser.lr 5e-3 {plain}")
    assert np.mean([row["accuracy"] for row in read_metrics(tmp_path / "run")[-10:]]) >= 0.95
    seen = min((tiny_benchmark / "demonstrations" / "train" / "content").iterdir())
    main(f"evaluate --run {tmp_path}/run --episodes {seen} --out {tmp_path}/scores --videos 0".split())
    results = json.loads((tmp_path / "scores" / "results.json").read_text())
    assert (results["episodes"], results["success"], len(results["seen_by_policy"])) == (3, 1, 1)
