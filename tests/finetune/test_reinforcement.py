import copy
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch

from ovrl.models.backbones import build_backbone
from ovrl.models.description import EncoderDescription
from ovrl.models.encoder import save_encoder
from ovrl.models.names import BackboneSpec
from ovrl.models.policy_file import load_policy
from ovrl.runs.metrics import read_metrics
from ovrl.training.ppo import log_probabilities
from ovrl.training.processes import World, launch
from ovrl.training.sequences import Replay
from ovrl.training.stragglers import Stragglers
from ovrl_finetune.assembly import learning_rate
from ovrl_finetune.command import resolve
from ovrl_finetune.config import FinetuneConfig
from ovrl_finetune.splits import open_split
from ovrl_finetune.training import Training

IMAGENAV = "--task imagenav --max_episode_steps 5"


def training_of(config, world, stack):
    return Training(world, config, open_split(config.episodes, config.task, None), config.out, stack)


@pytest.fixture
def rollout_of(options, tmp_path):
    """A policy and its second rollout, which starts in the middle of episodes."""
    with ExitStack() as stack:

        def collect(extra):
            config, _ = resolve(options(tmp_path, f"{IMAGENAV} {extra}"))
            training = training_of(config, World(torch.device("cpu")), stack)
            torch.nn.init.normal_(training.setup.policy.actor.weight)  # so that actions depend on what is seen
            rollouts = [training.method.actor.collect(8, np.random.default_rng(seed)) for seed in range(2)]
            return training.setup.policy, rollouts[1]

        yield collect


def sequences(policy, rollout, **settings):
    rng = np.random.default_rng(0)
    return rollout.sequences(np.arange(4), policy.augmentation, policy.augmentation.draw_jitter(rng), rng, **settings)


@pytest.mark.parametrize("agent", ["", "--agent.early_fusion true", "--agent.blank frames"])
def test_without_augmentation_the_first_ratio_is_one(rollout_of, agent):
    policy, rollout = rollout_of(f"--agent.jitter 0 --agent.shift 0 {agent}")
    logits, values, _ = Replay(policy)(sequences(policy, rollout))
    assert rollout.ends_TE[:-1].any() and rollout.first_state.any()
    torch.testing.assert_close(log_probabilities(logits, rollout.actions_TE), rollout.log_probs_TE)
    torch.testing.assert_close(values, rollout.values_TE)


def test_encoding_a_goal_once_changes_no_gradient(rollout_of):
    policy, rollout = rollout_of("")
    once = sequences(policy, rollout)
    index = once.goal_of_TB.flatten()
    copies = {"goals": once.goals[index], "goal_shifts_G2": once.goal_shifts_G2[index]}
    per_frame = replace(once, **copies, goal_of_TB=torch.arange(len(index)).view_as(once.goal_of_TB))
    assert len(once.goals) < len(per_frame.goals) == len(sequences(policy, rollout, goal_per_frame=True).goals)

    def gradients(part):
        logits, values, _ = Replay(policy)(part)
        return torch.autograd.grad(logits.square().mean() + values.mean(), list(policy.parameters()))

    torch.testing.assert_close(gradients(once), gradients(per_frame), atol=1e-4, rtol=1e-4)


def update_with_a_straggler(world, config):
    with ExitStack() as stack:
        training = training_of(config, world, stack)
        before = copy.deepcopy(training.setup.policy.state_dict())
        should_stop = Stragglers.should_stop

        def dawdle(self, steps_done):
            while world.rank == 1 and steps_done == 3 and not should_stop(self, steps_done):
                pass
            return should_stop(self, steps_done)

        Stragglers.should_stop = dawdle
        training.update()
        training.update()
        torch.save(
            (before, training.setup.policy.state_dict(), training.counters.steps), config.out / f"{world.rank}.pt"
        )


def test_two_processes_hold_equal_weights_though_one_is_cut_short(options, tmp_path):
    config, _ = resolve(options(tmp_path, f"{IMAGENAV} --ppo.straggler_share 0.5"))
    launch(update_with_a_straggler, config, device="cpu", processes=2)
    (before, first, steps), (_, second, _) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(before["actor.weight"], first["actor.weight"])
    assert 2 * (2 * 8 + 2 * 2) <= steps <= 2 * (2 * 8 + 2 * 3)


def test_a_run_logs_its_health_and_keeps_the_best_checkpoint(finetune, tmp_path):
    finetune(tmp_path, f"{IMAGENAV} --steps 96 --warm_start 0.3 --validation.every 32 --validation.episodes 2")
    rows, provenance = read_metrics(tmp_path), load_policy(tmp_path)[1]
    assert ["imitation_loss" in row for row in rows] == [True, False, False]
    assert {"kl", "clip_fraction", "explained_variance", "episode_success", "episode_spl", "seconds_act"} <= rows[
        -1
    ].keys()
    assert provenance.steps == max(rows, key=lambda row: (row["val_success"], row["step"]))["step"]
    assert len(provenance.scenes) == 2 and len(provenance.chosen_on) == 2


@pytest.mark.parametrize(("rate", "changes"), [(0, False), (1e-3, True)])
def test_both_encoders_start_from_the_pretrained_weights_and_can_be_frozen(finetune, tmp_path, rate, changes):
    backbone, path = build_backbone(BackboneSpec("vit_tiny", 32)), tmp_path / "encoder.safetensors"
    save_encoder(path, backbone, EncoderDescription(backbone.spec, "mae", scenes=["seen"]))
    weights = finetune(tmp_path / "run", f"{IMAGENAV} --steps 32 --encoder {path} --optimiser.encoder_lr {rate}")
    for encoder in ("visual", "goal_visual"):
        moved = (weights[f"{encoder}.backbone.net.pos_embed"] - backbone.net.pos_embed).abs().max()
        assert moved < 0.01 and (moved > 0) == changes
    assert load_policy(tmp_path / "run")[1].encoder_scenes == ["seen"]


@pytest.mark.parametrize(("updates", "learners"), [(2, {"critic"}), (4, {"critic", "actor", "memory"})])
def test_rl_after_cloning_warms_up_the_critic_and_never_moves_the_encoder(
    finetune, cloned, tmp_path, updates, learners
):
    schedule = "--stages.critic_decay [1,2] --stages.actor_warm_up [2,3] --max_episode_steps 5"
    after, before = (
        finetune(tmp_path, f"--method rl --run {cloned} --steps {32 * updates} {schedule}"),
        load_policy(cloned)[0],
    )
    changed = {
        name for name, weight in after.items() if not torch.equal(weight, before.state_dict().get(name, weight + 1))
    }
    assert {name.split(".")[0] for name in changed} - {"normaliser"} == learners


def test_the_staged_rates_are_pirlnavs():
    config = FinetuneConfig(method="rl")
    rates = [
        (learning_rate(config, "critic", 2.5e-4, update, 0), learning_rate(config, "actor", 1.5e-5, update, 0))
        for update in (500, 750, 1125, 1500)
    ]
    np.testing.assert_allclose(rates, [(2.5e-4, 0), (1.325e-4, 0), (1.5e-5, 0.75e-5), (1.5e-5, 1.5e-5)])
