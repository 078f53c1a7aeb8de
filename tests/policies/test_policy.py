import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import ovrl
from ovrl.models.agent_config import AgentConfig
from ovrl.models.names import BackboneSpec
from ovrl.models.policy import Policy, PolicySpec
from ovrl.models.policy_file import Provenance, load_policy, save_policy
from ovrl.models.recurrent import EpisodeLSTM
from ovrl.models.views import RunningNormaliser, shift_images

CATEGORIES = ["chair", "bed", "plant", "toilet", "tv_monitor", "sofa"]
TINY = {"image_size": 32, "camera_height": 32, "compression_size": 64, "visual_size": 16, "hidden_size": 16}


def build(task, model, **agent):
    agent = AgentConfig(**agent)
    backbone = BackboneSpec(model, agent.encoder_size, 6 if agent.early_fusion else 3)
    return Policy(
        PolicySpec(task=task, agent=agent, backbone=backbone, categories=CATEGORIES, critic=task == "imagenav")
    )


@pytest.mark.parametrize(
    ("task", "model", "agent", "count"),
    [
        ("imagenav", "vit_small", {}, 50_868_773),
        ("imagenav", "vit_base", {}, 179_254_565),
        ("imagenav", "resnet50_half", {}, 21_562_597),
        ("imagenav", "resnet50", {}, 59_152_677),
        ("imagenav", "vit_small", {"readout": "cls"}, 48_943_525),
        ("imagenav", "vit_base", {"readout": "cls"}, 177_501_349),
        ("objectnav", "vit_small", {"image_size": 256, "hidden_size": 2048}, 78_385_654),
        ("objectnav", "vit_base", {"image_size": 256, "hidden_size": 2048}, 142_569_334),
    ],
)
def test_parameter_counts_are_the_authors(task, model, agent, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in build(task, model, **agent).parameters()) == count


@pytest.mark.parametrize("seed", range(5))
def test_a_sequence_with_episode_ends_is_the_same_stepwise_and_batched(seed):
    torch.manual_seed(seed)
    memory, inputs = EpisodeLSTM(4, 8, 2), torch.randn(12, 5, 4, requires_grad=True)
    first, starts = torch.randn(2, 2, 5, 8), torch.rand(12, 5) < 0.1 * seed
    outputs, last = memory(inputs, first, starts)

    state, expected = tuple(first), []
    for step in range(12):
        output, state = memory.rnn(inputs[step : step + 1], [part * ~starts[step, :, None] for part in state])
        expected.append(output)
    torch.testing.assert_close((outputs, last), (torch.cat(expected), torch.stack(state)))
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), inputs) for each in (outputs, torch.cat(expected)))
    )


@pytest.mark.parametrize("environments", [1, 3, 40])
def test_one_step_equals_torchs_lstm(environments):
    torch.manual_seed(0)
    memory, inputs, first = EpisodeLSTM(4, 8, 2), torch.randn(1, environments, 4), torch.randn(2, 2, environments, 8)
    output, last = memory.rnn(inputs, tuple(first))
    torch.testing.assert_close(memory(inputs, first, inputs[..., 0] > 99), (output, torch.stack(last)))


def test_a_shift_equals_padding_and_cropping():
    images, shifts = torch.rand(3, 3, 8, 8), torch.tensor([[0, 0], [-2, 1], [2, -2]])
    padded = F.pad(images, (2, 2, 2, 2), mode="replicate")
    expected = [
        padded[index, :, 2 + row : 10 + row, 2 + column : 10 + column] for index, (row, column) in enumerate(shifts)
    ]
    assert torch.equal(shift_images(images, shifts), torch.stack(expected))


def test_running_statistics_cover_all_observations_and_move_only_on_refresh():
    normaliser, batches = (
        RunningNormaliser(),
        [torch.randint(top, (count, 8, 8, 3)).byte() for top, count in ((90, 2), (256, 5))],
    )
    for frames in batches:
        before = normaliser.mean.clone()
        normaliser.observe(frames)
        assert torch.equal(normaliser.mean, before)
        normaliser.refresh(lambda sums: sums)
    variance, mean = torch.var_mean(torch.cat(batches)[:, ::4, ::4] / 255, (0, 1, 2), correction=0)
    torch.testing.assert_close((normaliser.mean, normaliser.variance), (mean, variance))


@pytest.mark.parametrize(
    ("model", "agent"),
    [
        ("vit_tiny", {"readout": "cls"}),
        ("vit_tiny", {"early_fusion": True}),
        ("beit_tiny", {"readout": "average"}),
        ("resnet_tiny", {"average_pool": True}),
    ],
)
def test_a_saved_agent_acts_as_before_on_frames_of_any_size(tmp_path, model, agent):
    policy = build("imagenav", model, **TINY, **agent).eval()
    save_policy(tmp_path / "policy.safetensors", policy, Provenance(scenes=["hall"]))
    frames = np.random.default_rng(0).integers(256, size=(9, 48, 70, 4), dtype=np.uint8)

    def actions(agent, seed):
        agent.reset(frames[0], seed)
        return [agent.act(frame) for frame in frames[1:]]

    from ovrl.models.agent import Agent

    loaded = ovrl.load_agent(tmp_path)
    assert actions(loaded, 1) == actions(Agent(policy), 1) != actions(loaded, 2)
    assert load_policy(tmp_path)[1].scenes == ["hall"]


def test_bad_policy_files_and_bad_calls_are_refused_with_the_reason(tmp_path):
    path = tmp_path / "policy.safetensors"
    save_policy(path, build("objectnav", "vit_tiny", **TINY), Provenance())
    agent, frame = ovrl.load_agent(path), np.zeros((32, 32, 3), np.uint8)
    (tmp_path / "cut.safetensors").write_bytes(path.read_bytes()[:-100])
    torch.save(print, tmp_path / "ckpt.0.pth")
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    for call, reason in [
        (lambda: ovrl.load_agent(tmp_path / "cut.safetensors"), "not a whole"),
        (lambda: ovrl.load_agent(tmp_path / "ckpt.0.pth"), "could run code"),
        (lambda: ovrl.load_agent(tmp_path / "other.safetensors"), "holds no policy"),
        (lambda: agent.act(frame), "call `reset"),
        (lambda: agent.reset(frame), "objectnav policy; give a category"),
        (lambda: agent.reset("fridge"), "choose from chair"),
        (lambda: agent.reset("bed") or agent.act(frame), "needs its pose"),
        (lambda: agent.act(frame / 255, (0, 0), 0), "pass uint8"),
    ]:
        with pytest.raises(ovrl.OvrlError, match=reason):
            call()
