import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import ovrl
from ovrl.cli import main
from ovrl.models.backbones import build_backbone
from ovrl.models.detector import Detector, DetectorSpec, load_detector, padded_side
from ovrl.models.detector_config import DetectorConfig
from ovrl.models.encoder import load_backbone
from ovrl.models.names import BackboneSpec
from ovrl.runs.metrics import read_metrics
from ovrl.shards.objects import encode_mask
from ovrl.training.processes import World
from ovrl_finetune.detection.config import DetectionConfig
from ovrl_finetune.detection.frames import LabelledFrames
from ovrl_finetune.detection.scoring import average_precision, score
from ovrl_finetune.detection.training import batches


def square(category, left, side=10, **more):
    mask = np.zeros((40, 60), bool)
    mask[:side, left : left + side] = True
    return {"category": category, "box": [left, 0, left + side, side], "mask": encode_mask(mask), **more}


def test_average_precision_by_hand():
    truths = [[square("bed", 0)], [square("chair", 0), square("chair", 30)]]
    exact = average_precision(truths, [[each | {"score": 1} for each in frame] for frame in truths])
    assert (exact["box_ap"], exact["mask_ap"]) == pytest.approx((1, 1))
    # The bed overlaps by 8/12, which passes four of ten thresholds. One chair of two is found.
    found = [[square("bed", 2, score=0.9), square("sofa", 0, score=1)], [square("chair", 30, score=0.9)]]
    scores = average_precision(truths, found)
    assert scores["by_category"]["bed"] == pytest.approx({"box_ap": 0.4, "box_ap50": 1, "mask_ap": 0.4, "mask_ap50": 1})
    assert scores["mask_ap50"] == pytest.approx((1 + 51 / 101) / 2)
    assert average_precision(truths, [[], []])["mask_ap"] == 0


def test_every_backbone_weight_loads_or_the_run_is_refused(command, pretrained, refused):
    main(command("detection", "run", f"--encoder={pretrained}", "--lr=0", "--steps=1"))
    weights, loaded = load_backbone(pretrained)[0].state_dict(), ovrl.load_detector("run").backbone.state_dict()
    assert weights.keys() == loaded.keys() and all(torch.equal(each, loaded[name]) for name, each in weights.items())

    short = load_file(pretrained / "encoder.safetensors")
    del short["layer2.0.conv2.weight"]
    with safe_open(pretrained / "encoder.safetensors", "pt") as file:
        save_file(short, "short.safetensors", file.metadata())
    assert "layer2.0.conv2.weight" in refused(
        command("detection", "b", "--encoder=short.safetensors", f"--data={pretrained}")
    )


def test_a_small_detector_fits_a_handful_of_frames(command, pretrained, tmp_path):
    sizes = "--steps=150", "--batch_size=4", "--share=0.33", "--detector.proposals=24", "--detector.regions=16"
    main(command("detection", "run", f"--encoder={pretrained}", "--lr=0.004", *sizes))
    frames = LabelledFrames(pretrained / "labelled/train")
    used = next(batches(len(frames), DetectionConfig(share=0.33, batch_size=4), 0, range(4)))
    frames._images = replace(frames._images, rows=frames._images.rows[used])
    assert score(load_detector("run"), {"": frames}, World(torch.device("cpu")), tmp_path)["mask_ap50"] > 0.7


def test_a_resumed_run_equals_an_unbroken_one(command, pretrained, detector, stop_after):
    stop_after(2, command("detection", "run", f"--encoder={pretrained}"))
    main(command("detection", "run", f"--encoder={pretrained}"))
    assert Path("run/detector.safetensors").read_bytes() == (detector / "detector.safetensors").read_bytes()


@pytest.mark.slow
def test_two_devices_with_workers(command, pretrained):
    sizes = "--devices=2", "--workers=1", "--batch_size=3", "--steps=150"
    main(command("detection", "run", f"--encoder={pretrained}", *sizes))
    assert len(read_metrics(Path("run"))) == 150
    shutil.copytree(pretrained / "labelled/train", "data/train")
    shutil.copytree(pretrained / "labelled/train", "data/held-out-scenes")
    results = []
    for devices in (1, 2):
        main(["evaluate", "--run=run", "--data=data", f"--out={devices}", f"--devices={devices}"])
        results.append(json.loads(Path(f"{devices}/results.json").read_text()))
    assert results[0]["box_ap"] == pytest.approx(results[1]["box_ap"], abs=1e-3)
    assert results[0]["box_ap"] > 0.05 and len(results[0]["seen_by_detector"]) == 2


def test_devices_share_a_step_and_shares_are_nested():
    config = DetectionConfig(batch_size=4, steps=10)

    def seen(first=0, own=range(4), **changes):
        return list(batches(20, replace(config, **changes), first, own))

    assert [a + b for a, b in zip(seen(own=range(1)), seen(own=range(1, 4)), strict=True)] == seen()
    assert seen(first=7) == seen()[7:] and sorted(np.ravel(seen()[:5])) == list(range(20))
    fifth, half = (set(np.ravel(seen(share=share))) for share in (0.2, 0.5))
    assert (len(fifth), len(half)) == (4, 10) and fifth < half


@pytest.mark.parametrize("model", ["vit_tiny", "resnet_mini"])
def test_any_backbone_and_frame_size(model):
    shape = DetectorConfig(short_side=48, width=16, head_layers=1, hidden_size=16, proposals=8)
    spec = DetectorSpec(backbone=BackboneSpec(model, padded_side(shape)), shape=shape, categories=["bed"])
    detector = Detector(spec, build_backbone(spec.backbone))
    for height, width in ((30, 40), (90, 20)):
        [found] = detector.detect(np.full((1, height, width, 3), 99, np.uint8))
        assert found["masks"].shape[1:] == (1, height, width) and len(found["boxes"]) > 0


def test_scores_and_report(detector, pretrained, refused, capsys):
    main(["evaluate", f"--run={detector}", "--out=scores"])
    assert "held-out-scenes" in capsys.readouterr().out
    results = json.loads(Path("scores/results.json").read_text())
    assert (results["frames"], results["train_frames"], results["seen_by_detector"]) == (4, 4, [])
    main(["report", "scores", "--labels=['<b>mine</b>']", "--out=page.html"])
    page = Path("page.html").read_text()
    assert "mask AP50" in page and "data:image/jpeg" in page and "<b>mine" not in page
    assert "no meaning" in refused(["evaluate", f"--run={detector}", "--labels=simulator"])
    assert "--limit has no meaning" in refused(["evaluate", f"--run={detector}", "--limit=2"])


def test_its_scores_can_feed_the_map_of_pretraining(command, detector):
    main(command("ecl", "run", f"--labels={detector}", "--steps=32", "--labelled.frames=0", "--episode_steps=8"))
    assert json.loads(Path("run/survey.json").read_text())["labels"] == str(detector)


def test_bad_input_is_refused(command, refused, pretrained, tmp_path):
    assert "make pretrain METHOD=ecl" in refused(["finetune", "--task=detection"])
    assert "no labelled frames" in refused(command("detection", "run", "--encoder=scratch", f"--data={tmp_path}"))
    assert "share" in refused(command("detection", "run", f"--encoder={pretrained}", "--share=0"))
    assert "objectnav_modular" in refused(["finetune", "--task=detect"])
