import math
import random

import numpy as np
import pytest
import torch

from ovrl.training.devices import autocast
from ovrl_pretrain import memory
from ovrl_pretrain.data2vec import block_mask, draw_masks
from ovrl_pretrain.draws import Draws
from ovrl_pretrain.gauges import collapse_gauges
from ovrl_pretrain.mae import sincos_positions

from . import plain

CASES = [
    ("mae", ["--mae.normalise_targets=true"]),
    ("mae", ["--mae.normalise_targets=false"]),
    ("data2vec", ["--data2vec.drop_path=0.5"]),
    ("dino", ["--dino.batch_norm=false", "--dino.local_crops=2", "--dino.teacher_temperature=0.04"]),
]


def scrambled(method):
    """No gain is left at 0 and no teacher equal to its student, where either would hide a mistake."""
    with torch.no_grad():
        for tensor in method.state_dict().values():
            tensor += 0.05 * torch.randn_like(tensor)
    return method


def loss_and_gradient(method, loss):
    trained = [weight for weight in method.parameters() if weight.requires_grad]
    return loss.detach(), torch.autograd.grad(loss, trained)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("mae", ["--model=vit_small"], 28_204_800),
        ("mae", ["--model=vit_small", "--mae.large_decoder=true"], 47_401_728),
        ("mae", [], 111_655_680),
        ("data2vec", ["--model=vit_small"], 21_747_240),
        ("data2vec", [], 86_256_720),
    ],
)
def test_parameter_counts_are_the_references(build, name, options, count):
    method = build(name, *options, preset="paper")
    assert sum(weight.numel() for weight in method.parameters() if weight.requires_grad) == count


@pytest.mark.parametrize(("name", "options"), CASES)
def test_loss_and_gradients_equal_the_plain_version(build, batch_for, name, options):
    method = scrambled(build(name, *options))
    batch = batch_for(method)
    loss, gradients = loss_and_gradient(method, method(batch) / method.count(batch))
    plain_loss, plain_gradients = loss_and_gradient(method, plain.loss(method, batch))
    torch.testing.assert_close(loss, plain_loss)
    for ours, theirs in zip(gradients, plain_gradients, strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm()


@pytest.mark.parametrize(("name", "options"), CASES[1:])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_bf16_keeps_every_tensors_gradient(build, batch_for, name, options, device):
    method = scrambled(build(name, *options)).to(device)
    batch = {key: value.to(device) for key, value in batch_for(method, 64).items()}
    plain_loss, plain_gradients = loss_and_gradient(method, plain.loss(method, batch))
    if device == "cuda":
        method.compile_parts()
    with autocast(method.device, torch.bfloat16):
        loss = method(batch) / method.count(batch)
    loss, gradients = loss_and_gradient(method, loss)
    assert loss.item() == pytest.approx(plain_loss.item(), rel=0.01)
    errors = [(ours - theirs).norm() / theirs.norm() for ours, theirs in zip(gradients, plain_gradients, strict=True)]
    assert max(errors) < 0.1


@pytest.mark.parametrize(("name", "graphs"), [("mae", 6), ("data2vec", 9), ("dino", 4)])
def test_the_compiled_parts_are_a_few_whole_graphs(build, batch_for, name, graphs):
    """One for each shape, and not for each block or step."""
    method, traced = build(name, "--dino.local_crops=2"), []
    batch = batch_for(method)
    expected = method(batch)
    torch.compiler.reset()
    for part in method.compiled_parts:
        compiled = torch.compile(
            getattr(method, part), backend=lambda graph, _: traced.append(1) or graph, fullgraph=True, dynamic=False
        )
        setattr(method, part, compiled)
    for _ in range(2):
        torch.testing.assert_close(method(batch), expected)
    assert len(traced) <= graphs


def test_positions_put_the_column_first():
    table = sincos_positions(grid=3, width=8)[0]
    row, column = 1, 2
    expected = [wave(place * rate) for place in (column, row) for wave in (math.sin, math.cos) for rate in (1, 0.01)]
    assert table[1 + 3 * row + column].tolist() == pytest.approx(expected)
    assert not table[0].any()


def test_block_masks_have_the_references_counts():
    counts = [block_mask(14, 120, random.Random(seed)).bit_count() for seed in range(2000)]
    assert np.mean(counts) == pytest.approx(119.5, abs=0.15)
    assert min(counts) >= 105 and max(counts) == 120


def test_drop_path_rises_with_depth_and_keeps_the_mean():
    masks = draw_masks(Draws(0, 0, range(2000)), 4, 10, np.array([0, 0.25]))
    assert (masks["kept"] == 0).float().mean((0, 2)).tolist() == pytest.approx([0, 0.25], abs=0.02)
    assert masks["kept"].mean().item() == pytest.approx(1, abs=0.02)
    assert torch.equal(masks["masked"].gather(1, masks["places"]).sum(1), masks["masked"].sum(1))


@pytest.mark.parametrize(
    ("name", "batch", "epochs", "warmup", "peak", "final"),
    [("mae", 4096, 800, 40, 2.4e-3, 0), ("data2vec", 2048, 800, 10, 2e-3, 1e-5), ("dino", 512, 100, 10, 0.06, 1e-6)],
)
def test_the_paper_preset_has_the_recipes_schedule(build, name, batch, epochs, warmup, peak, final):
    method = build(
        name, "--model=resnet_tiny" if name == "dino" else "--model=vit_tiny", preset="paper", frames=1_450_000
    )
    epoch = 1_450_000 // batch
    assert (method.schedule.batch_size, method.schedule.steps) == (batch, epochs * epoch)
    rates = [method.learning_rate(at * epoch) for at in (0, warmup // 2, warmup, (warmup + epochs) // 2, epochs)]
    assert rates == pytest.approx([0, peak / 2, peak, (peak + final) / 2, final])


@pytest.mark.parametrize(("frames", "batch"), [(30, 30), (6000, 64), (100_000, 256), (1_450_000, 4096)])
def test_the_custom_preset_scales_the_batch_and_the_rate(build, frames, batch):
    schedule = build("mae", "--model=vit_tiny", preset="custom", frames=frames).schedule
    assert (schedule.batch_size, schedule.learning_rate) == (batch, pytest.approx(1.5e-4 * batch / 256))


@pytest.mark.parametrize(("name", "is_cls_decayed"), [("mae", True), ("data2vec", False)])
def test_weight_decay_spares_what_the_recipe_spares(build, name, is_cls_decayed):
    method = build(name)
    decayed = {id(weight) for weight in method.configure_optimizers().param_groups[0]["params"]}
    names = {key.split(".")[-1] for key, weight in method.named_parameters() if id(weight) in decayed}
    assert names - {"relative_position_bias_table"} == {"weight", "mask_token", *["cls_token"] * is_cls_decayed}
    assert id(method.encoder.net.norm.weight) not in decayed


def test_dinos_teacher_and_centre_follow(build, batch_for):
    method = build("dino", "--batch_size=6", "--dino.teacher_momentum=0.75", "--gradient_clip=0.01")
    batch, before = batch_for(method), method.teacher.prototypes.weight.clone()
    views = torch.cat([batch["image"], batch["second"]])
    mean = method.teacher.score(method.pool(method.teacher.backbone, views)).mean(0)
    method(batch).backward()
    method.adjust_gradients()
    assert method.student.prototypes.weight.grad is None  # frozen in the first epoch
    assert max(weight.grad.norm() for weight in method.student.mlp.parameters()) == pytest.approx(0.01, rel=1e-3)
    method.student.prototypes.weight.data += 1
    method.after_step()
    torch.testing.assert_close(method.teacher.prototypes.weight, before + 0.25)
    torch.testing.assert_close(method.centre_K, 0.1 * mean)


def test_dinos_gauge_sees_both_collapses(build):
    method, grids = build("dino", "--dino.teacher_temperature=0.001"), torch.randn(32, 4, 128)
    assert method.gauges(grids)["teacher_information"] > 2  # ln 32 at most
    method.centre_K[0] = -2
    assert method.gauges(grids)["teacher_information"] == pytest.approx(0, abs=1e-4)
    method.config.dino.teacher_temperature = 1000
    assert method.gauges(grids)["teacher_information"] == pytest.approx(0, abs=1e-4)


def test_the_micro_batch_follows_the_budget_and_divides_the_share(build, batch_for, monkeypatch):
    method = build("mae", "--precision=fp32")
    batch = batch_for(method)
    assert memory.fit_micro_batch(method, batch, 96) == 96
    per_image = memory._kept_bytes(method, batch, 41) - memory._kept_bytes(method, batch, 40)
    monkeypatch.setattr(memory, "CPU_ACTIVATION_BYTES", 40 * per_image)
    assert memory.fit_micro_batch(method, batch, 96) == 32
    assert memory.fit_micro_batch(method, batch, 97) == 40


def test_the_gauges_see_a_collapse_behind_position_embeddings():
    torch.manual_seed(0)
    positions, healthy = torch.randn(1, 16, 32), torch.randn(64, 16, 32)
    assert collapse_gauges(healthy) == pytest.approx({"feature_spread": 1, "feature_rank": 32}, rel=0.02)
    assert collapse_gauges(positions.expand(64, -1, -1))["feature_spread"] < 1e-6
    assert collapse_gauges(healthy * (torch.arange(32) < 2))["feature_rank"] == pytest.approx(2, rel=0.02)
