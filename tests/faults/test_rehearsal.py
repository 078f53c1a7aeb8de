"""The commands of docs/data.md with the paper's models and cameras, on houses laid out as the paper's downloads."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ovrl.models.policy_file import load_policy
from ovrl.runs.folders import stored_config
from ovrl.shards.manifest import Manifest
from tests.faults.downloads import lay_out_downloads

MAKEFILE = Path(__file__).parents[2] / "Makefile"
FEW_STEPS = "--steps 8 --batch.environments 2 --batch.rollout 4"


@pytest.mark.slow
def test_the_paper_preset_runs_from_the_downloads_to_the_scores(tmp_path):
    def make(*words, args=""):
        command = ["make", "-sf", MAKEFILE, "-o", "install", f"OVRL={sys.executable} -m ovrl", *words, f"ARGS={args}"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(f"$ make {' '.join(words)}\n{done.stdout}")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    lay_out_downloads(tmp_path)
    runs = tmp_path / "runs/paper"
    assert make("doctor").count("its scene is in place") == 5

    assert "869 of the paper's 872 scenes are missing" in make("collect-hgsp", "PRESET=paper", args="--frames 96")
    manifest = Manifest.load(runs / "collect/hgsp")
    assert (manifest.name, manifest.frames, manifest.settings["size"]) == ("frames", 96, 512)
    assert [scene[:6] for scene in manifest.scenes] == ["00000-", "00744-", "Adrian"] and not manifest.failed_scenes

    make("pretrain", "PRESET=paper", "MODEL=vit_base", args="--steps 2 --batch_size 4 --held_out_frames 2")
    assert stored_config(runs / "pretrain/hgsp-mae-vit_base")["image_size"] == 224

    # An untrained agent that takes its likeliest action never stops, and 500 frames of ViT-B take a CPU minutes.
    cloning = make("finetune", "PRESET=paper", "TASK=objectnav", args=f"{FEW_STEPS} --validation.every 0")
    assert "100.0% of 6 demonstrations replay to success" in cloning
    make("evaluate", "PRESET=paper", args="--limit 2 --sample true --videos 1")
    make("finetune", "PRESET=paper", "TASK=imagenav", args=f"{FEW_STEPS} --validation.episodes 2")
    make("evaluate", "PRESET=paper", args="--limit 2 --videos 1")

    for name, size, versions in (("objectnav-bc", 256, {"hm3d": "0.1", "episodes": "v1"}), ("imagenav-rl", 128, {})):
        spec = load_policy(runs / f"finetune/{name}-hgsp-mae-vit_base")[0].spec
        assert (spec.backbone.model, spec.agent.image_size) == ("vit_base", size)
        results = json.loads((runs / f"evaluate/{name}-hgsp-mae-vit_base/results.json").read_text())
        assert (results["episodes"], results["dataset_versions"]) == (2, versions)
        assert results["baselines"]["oracle"]["success"] == 1
        assert results["seen_by_policy"] == results["seen_by_encoder"] == []
