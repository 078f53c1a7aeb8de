import json
import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ovrl
from ovrl.cli import main
from ovrl.models.ecl_encoders import configure
from ovrl.models.encoder import load_backbone
from ovrl.models.policy_file import load_policy
from ovrl.runs.config import parse
from ovrl.runs.metrics import read_metrics
from ovrl.shards.index import open_dataset
from ovrl.shards.manifest import Manifest
from ovrl.shards.objects import decode_mask, find_objects
from ovrl.sim.backend import Action, open_backend
from ovrl.training.processes import World, launch
from ovrl_pretrain.ecl.command import COMMAND, resolve
from ovrl_pretrain.ecl.config import EclConfig
from ovrl_pretrain.ecl.curiosity import cosines_with_the_rest
from ovrl_pretrain.ecl.representation import Windows, judge
from ovrl_pretrain.ecl.training import Pretraining
from ovrl_pretrain.ecl.walkers import Walkers, camera_of

CPU = World(torch.device("cpu"))


def start(world, words, stack):
    config, selection, _ = resolve(words[1:])
    return Pretraining(world, config, selection, config.out, stack)


@pytest.fixture
def pretraining(command, tmp_path):
    with ExitStack() as stack:
        yield lambda *more: start(CPU, command("ecl", tmp_path / "run", *more), stack)


def test_the_defaults_are_table_6():
    config = parse(COMMAND, EclConfig, [], "paper")
    ppo, batch, representation = config.ppo, config.batch, config.representation
    assert (config.camera_height, config.hidden_size, config.lr, config.max_grad_norm) == (480, 512, 2.5e-4, 0.5)
    assert (batch.rollout, ppo.epochs, batch.minibatches, ppo.discount, ppo.gae_lambda) == (32, 4, 2, 0.99, 0.95)
    assert (ppo.normalise_advantages, ppo.entropy_weight, ppo.value_weight, ppo.clip) == (False, 0.01, 0.5, 0.1)
    assert (representation.lr, representation.window, representation.epochs, representation.beta) == (2.5e-4, 8, 4, 0.2)
    assert (config.curiosity.alpha, len(config.window_ends), config.labelled.frames) == (1, 13, 250_000)
    changed = parse(COMMAND, EclConfig, ["--batch.environments=8"], "paper")
    assert changed.batch == replace(batch, environments=8)


@pytest.mark.parametrize(("loss", "reaches_points"), [("action_loss", False), ("contrast_loss", True)])
def test_each_loss_trains_the_visual_encoder(pretraining, loss, reaches_points):
    run = pretraining()
    windows = Windows.of(run.roamer.collect(8), np.arange(4), 4)
    judge(windows, 0.2, CPU, run.representation)[loss].backward()
    assert run.encoder.backbone.net.conv1.weight.grad.abs().sum() > 0
    assert (run.representation.points.layers[0].weight.grad is not None) == reaches_points


def test_no_window_crosses_the_end_of_an_episode(pretraining):
    run = pretraining("--episode_steps=11")
    walks = [run.roamer.collect(8) for _ in range(3)]
    for walk in walks:
        windows = Windows.of(walk, np.arange(4), 4)
        for number, environment in np.ndindex(3, 4):
            steps = walk.steps_TE[2 * number : 2 * number + 4, environment]
            assert windows.is_whole_VB[number, environment] == (11 not in steps)
            assert torch.equal(windows.actions_VBL[number, environment], walk.actions_TE[2 * number :, environment][:4])
    assert not windows.is_whole_VB.all()

    def figures(actions_VBL):
        return judge(windows._replace(actions_VBL=actions_VBL), 0.2, CPU, run.representation)

    altered = windows.actions_VBL.where(windows.is_whole_VB[..., None], (windows.actions_VBL + 1) % 3)
    assert figures(altered) == figures(windows.actions_VBL)
    assert figures(altered)["retrieval_by_chance"].item() == pytest.approx(1 / windows.is_whole_VB.sum().item())


def test_encoding_in_parts_gives_the_same_gradient(pretraining):
    run, gradients = pretraining(), []
    windows = Windows.of(run.roamer.collect(8), np.arange(4), 4)
    for at_once in (1000, 5):
        configure(run.representation, torch.float32, at_once)
        loss = judge(windows, 0.2, CPU, run.representation)["loss"]
        gradients.append(torch.autograd.grad(loss, run.encoder.backbone.net.conv1.weight)[0])
    assert F.cosine_similarity(*(each.flatten() for each in gradients), dim=0) > 0.9999


def test_the_reward_does_not_collapse(pretraining):
    run = pretraining("--batch.rollout=16", "--curiosity.lr=0.003")
    for update in range(40):
        walk = run.roamer.collect(16) if update % 4 == 0 else walk  # noqa: F821
        rewards, figures = run.curiosity.reward(walk, run._learners["curiosity"], CPU, update)
    assert 0.5 < rewards.std() < 3 and min(figures["view_reward_spread"], figures["action_reward_spread"]) > 0.01
    with torch.no_grad():
        codes = run.curiosity.networks.views(walk.frames_FEHWC[:-1].flatten(0, 1))
    strengths = torch.linalg.svdvals(F.normalize(codes)).square()
    assert strengths[0] / strengths.sum() < 0.5

    stuck = walk.frames_FEHWC.clone()
    stuck[:, 0] = stuck[0, 0]
    actions = walk.actions_TE.index_fill(1, torch.tensor([1]), 0)
    _, terms = run.curiosity.networks(stuck[:-1], actions, None)
    assert terms.mean(0).argmin(0).tolist() == [0, 1]


def test_cosines_leave_out_the_step_itself():
    codes = torch.tensor([[1.0, 0], [2, 0], [0, 3]])[:, None]
    assert cosines_with_the_rest(codes)[:, 0].sum(1).tolist() == [1, 1, 0]


def test_coverage_in_an_empty_hall(hall):
    walkers = Walkers(open_backend(), 1, 100, lambda _: hall, np.random.default_rng(0), CPU.device, 8000)
    walkers.navigation.positions[0, ::2] = 0
    walkers.look(camera_of(48), semantic=False)
    first = walkers.coverage(walkers.slots)
    for _ in range(12):
        walkers.navigation.step(walkers.slots, np.array([Action.TURN_LEFT]))
        walkers.look(camera_of(48), semantic=False)
    everything, floor = walkers.coverage(walkers.slots), walkers.floors[hall].area
    assert first["seen"] == pytest.approx(floor * 79 / 360, rel=0.2)
    assert 0.85 * floor < everything["seen"] <= floor
    assert everything["visited"] == pytest.approx(np.pi / 4, rel=0.3)


def test_what_a_run_leaves(pretrained):
    survey, sets = json.loads((pretrained / "survey.json").read_text()), pretrained / "labelled"
    assert survey["held_out"] and survey["labels"] == "simulator" and set(survey["walkers"]) == {"e2cl", "random"}
    manifests = [Manifest.load(sets / name) for name in ("train", "training-scenes", "held-out-scenes")]
    assert [each.frames for each in manifests] == [12, 4, 4]
    assert set(manifests[2].scenes).isdisjoint([*manifests[0].scenes, *load_backbone(pretrained)[1].scenes])
    assert ovrl.load_encoder(pretrained, 32)(np.zeros((1, 40, 50, 3), np.uint8)).shape == (1, 16, 128)
    assert {"seconds_map", "view_reward", "forward", "labelled_frames"} <= read_metrics(pretrained)[-1].keys()


def test_labels_are_those_of_the_recorded_pose(pretrained, tiny_benchmark):
    images, backend = open_dataset(pretrained / "labelled/train").train, open_backend()
    for label in map(images.label, range(len(images))):
        scene = next((tiny_benchmark.parent / "houses/train" / label["scene"]).glob("*.navmesh")).with_suffix(".glb")
        eye = np.add(label["pose"]["position"], [0, 0.88, 0])
        instances = backend.render([scene], [eye], [label["pose"]["yaw"]], None, camera_of(48), semantic=True).semantic[
            0
        ]
        for each in label["objects"]:
            mask = decode_mask(each["mask"]) > 0
            rows, columns = np.nonzero(mask)
            assert each["box"] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert backend.labels(scene)[int(instances[mask].median())] == each["category"]


def test_small_thin_and_holed_objects_do_not_count():
    rgb, instances = np.full((100, 100, 3), 9, np.uint8), np.zeros((100, 100), int)
    instances[:20, :30], instances[50:54, 50:90] = 1, 2
    instances[range(60, 99), range(60, 99)] = 3
    assert [each["box"] for each in find_objects(rgb, instances, instances.clip(0, 1), ["bed"])] == [[0, 0, 30, 20]]
    rgb[95:] = 0
    assert find_objects(rgb, instances, instances.clip(0, 1), ["bed"]) == []


@pytest.mark.parametrize("explorer", ["crl", "rnd", "random"])
def test_other_explorers(pretraining, explorer):
    run = pretraining(f"--explorer={explorer}", "--labels=none", "--labelled.frames=0")
    before = {name: each.clone() for name, each in run.model.state_dict().items()}
    figures = run.update()
    changed = {name for name, each in run.model.state_dict().items() if not torch.equal(each, before[name])}
    assert ("explorer.actor.weight" in changed) == (explorer != "random") == (figures.get("view_reward_spread", 0) > 0)
    assert any("encoder" in name for name in changed) and not any("target" in name for name in changed)


def test_a_stopped_run_keeps_its_frames_and_drops_later_ones(command, stop_after, tmp_path):
    stop_after(2, command("ecl", "run"))
    [shard] = (tmp_path / "run/labelled/train").glob("*.tar")
    content = shard.read_bytes()
    shutil.copy(shard, shard.with_name("99999.tar"))
    main(command("ecl", "run"))
    manifest = Manifest.load(shard.parent)
    assert manifest.frames == 12 and shard.read_bytes() == content
    assert {each.name for each in manifest.shards} == {each.name for each in shard.parent.glob("*.tar")}
    assert [row["step"] for row in read_metrics(tmp_path / "run")] == [32, 64, 96, 128]


def two_devices(world, words, out):
    with ExitStack() as stack:
        run = start(world, words, stack)
        run.update()
        run.update()
        shards = run.state()["shards"]
        rows = torch.arange(1.0 + world.rank, 3)[:, None].requires_grad_()
        joined, own = world.join(rows)
        (joined * (world.rank + 1)).sum().backward()
        torch.save((run.model.state_dict(), shards, joined, rows.grad, own.start), out / f"{world.rank}.pt")


def test_two_devices_stay_alike(command, tmp_path):
    launch(two_devices, command("ecl", "run", "--batch.environments=5"), tmp_path, device="cpu", processes=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert all(torch.equal(each, second[0][name]) for name, each in first[0].items())
    assert first[1] == second[1] and len({shard["name"] for shard in first[1]}) == 2
    assert second[2].tolist() == [[1], [2], [2]] and second[3].tolist() == [[3]] and second[4] == 2


@pytest.mark.parametrize("task", ["imagenav", "objectnav"])
def test_the_encoder_goes_into_a_policy(pretrained, tiny_benchmark, task):
    sizes = "--steps 8 --batch.environments 2 --batch.rollout 4 --agent.image_size 32 --optimiser.encoder_lr 0"
    main(f"finetune --task {task} --encoder {pretrained} --episodes {tiny_benchmark} --out run {sizes}".split())
    weights = load_backbone(pretrained)[0].state_dict()
    for backbone in load_policy(pretrained.cwd() / "run")[0].backbones:
        assert all(torch.equal(each, weights[name]) for name, each in backbone.state_dict().items())


def test_bad_input_is_refused(command, refused, house):
    assert "resnet50" in refused(command("ecl", "run", "--model=vit_base"))
    assert "shorten" in refused(command("ecl", "run", "--representation.window=9"))
    assert "LABELS=none" in refused(command("ecl", "run", f"--scenes={house / 'house.glb'}"))
    assert "gibson_semantic" in refused(["pretrain", "--method=ecl", "--preset=paper"])
    assert "LABELS=" in refused(command("ecl", "run", "--labels=missing"))
