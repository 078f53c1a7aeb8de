import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from ovrl.cli import main
from ovrl.models.backbones import build_backbone
from ovrl.models.description import EncoderDescription
from ovrl.models.encoder import save_encoder
from ovrl.models.names import BackboneSpec
from ovrl.models.policy_file import load_policy
from ovrl.runs.config import parse
from ovrl.study import command
from ovrl.study.config import StudyConfig, load_study, study_names
from ovrl.study.jobs import plan, unfinished

PAPER = StudyConfig(preset="paper", other_data=Path("omnidata"), other_scenes=Path("mp3d"))
CLIP = "encoder=timm:vit_base_patch16_clip_224.openai"
OFF = "agent.jitter=0 agent.shift=0"
MAE = "pretrain:method=mae pretrain:model=vit_base"
DIFFERENCES = {
    "table1": ["agent.average_pool=true reward.kind=zer", "reward.kind=zer", ""],
    "table2": [
        "model=resnet50_half",
        "agent.readout=cls model=vit_small",
        "agent.readout=average model=vit_small",
        "model=vit_small",
    ],
    "table3": [
        "encoder=scratch model=vit_small",
        "encoder=scratch model=vit_base",
        "pretrain:method=mae pretrain:model=vit_small",
        MAE,
    ],
    "table4": ["reward.kind=zer", ""],
    "figure5": ["reward.kind=zer", ""],
    "table5": [f"{CLIP} optimiser.encoder_lr=0", "encoder=scratch model=vit_small", MAE],
    "table6": ["encoder=scratch model=resnet50_half", "pretrain:method=dino pretrain:model=resnet50_half", MAE],
    "table7a": [f"{CLIP} optimiser.encoder_lr=0", CLIP, "pretrain:method=data2vec pretrain:model=vit_base", MAE],
    "table7b": ["agent.readout=cls", "agent.readout=average", ""],
    "table7c": ["optimiser.encoder_lr=0.00025", "", "optimiser.encoder_lr=0"],
    "table7d": [OFF, ""],
    "table7e": ["pretrain:data=omnidata", ""],
    "table8": [f"{OFF} encoder=scratch model=vit_small", "encoder=scratch model=vit_small", f"{OFF} {MAE}", MAE],
    "table9": ["model=resnet50_half", "model=resnet50", "model=vit_small"],
    "beyond": ["", "agent.early_fusion=true", "warm_start=0.5"],
    "ecl_table7": [*(f"pretrain:explorer={name}" for name in ("random", "crl", "rnd")), ""],
    "ecl_table8": ["" if length == 8 else f"pretrain:representation.window={length}" for length in (4, 6, 8, 10, 12)],
    "ecl_table9": ["share=0.2", "share=0.4", "share=0.6", "share=0.8", ""],
    "ecl_table10": ["encoder=scratch", "", "pretrain:scenes=mp3d"],
    "ecl_table11": ["", "pretrain:scenes=mp3d pretrained_points=false"],
    "ecl_directions": ["agent.directions=4", "", "random_directions=true"],
}  # fmt: skip


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", study_names())
def test_what_differs_between_the_rows(name):
    rows = [
        {
            ("pretrain:" if job.stage == "pretrain" else "") + option.removeprefix("--")
            for job in last.chain
            for option in job.options
            if "=runs/" not in option and not (job.stage == "pretrain" and option.startswith(("--preset", "--sim")))
        }
        for [last] in plan(load_study(name), PAPER).values()
    ]
    assert [" ".join(sorted(row - set.intersection(*rows))) for row in rows] == DIFFERENCES[name]


def test_studies_share_their_stages():
    def jobs(name):
        return set(unfinished(plan(load_study(name), replace(PAPER, seeds=2))))

    assert jobs("table4") == jobs("figure5")
    assert sorted(job.stage for job in jobs("table4") & jobs("table7b")) == sorted(
        ["collect", "pretrain"] + ["finetune", "evaluate"] * 2
    )


def test_ecl_tables_hold_the_encoder_or_the_frames_fixed():
    def inputs(name):
        finetunings = [last.after[0] for [last] in plan(load_study(name), PAPER).values()]
        options = [dict(option.split("=", 1) for option in job.options) for job in finetunings]
        return [len({each[key] for each in options}) for key in ("--encoder", "--data")]

    assert [inputs(f"ecl_table{number}") for number in (7, 8, 9, 10)] == [[1, 4], [5, 1], [1, 1], [3, 1]]
    *_, [last] = plan(load_study("ecl_table11"), PAPER).values()
    assert [job.stage for job in last.chain] == ["pretrain", "pretrain", "finetune", "finetune", "evaluate"]


def test_each_distinct_agent_takes_a_step(tiny_benchmark):
    config = parse("study", StudyConfig, ["--other_data=omnidata"], "demo")
    names = [name for name in study_names() if not name.startswith("ecl")]
    evaluations = [job for name in names for row in plan(load_study(name), config).values() for job in row]
    small = (
        f"--episodes={tiny_benchmark} --steps=8 --batch.environments=2 --batch.rollout=4 --agent.image_size=32".split()
    )
    trained = set()
    for policy in dict.fromkeys(job.after[0] for job in evaluations):
        for encoder in policy.after:  # random weights of the architecture that the method trains
            wanted = dict(option.removeprefix("--").split("=") for option in encoder.options)
            spec = BackboneSpec("beit_tiny" if wanted["method"] == "data2vec" else wanted["model"], 32)
            save_encoder(encoder.out / "encoder.safetensors", build_backbone(spec), EncoderDescription(spec, "none"))
        main([*policy.command[3:], *small])
        loaded, provenance = load_policy(policy.out)
        assert provenance.steps == 8
        trained.add(loaded.spec.backbone.model)
    assert trained == {"vit_tiny", "beit_tiny", "resnet_tiny"}


def test_a_users_study_runs_once_and_marks_that_its_scenes_are_not_the_papers(tiny_benchmark, monkeypatch):
    ran = []
    monkeypatch.setattr(
        command, "run_stage", lambda words: ran.append(words[3]) or main(words[3:])
    )  # saves six imports of torch
    Path("mine.yaml").write_text(
        "title: Mine\npaper_scenes: Gibson\nfinetune: {task: imagenav, encoder: scratch, model: vit_small}\n"
        "rows: [{name: plain, paper: {success: 67.4}}]\n"
    )
    finetune = f"{{episodes: {tiny_benchmark}, steps: 8, batch.environments: 2, batch.rollout: 4}}"
    for _ in range(2):
        main(["study", "mine.yaml", "--seeds=2", "--finetune", finetune, "--evaluate", "{limit: 2, videos: 0}"])
    assert ran == ["finetune", "evaluate", "finetune", "evaluate", "report", "report"]
    table = Path("runs/demo/study/mine/table.md").read_text()
    assert (
        "| plain | 0.0 ± 0.0 | 67.4 |" in table
        and "Not comparable" in table
        and "vit_tiny stands in for vit_small" in table
    )
    assert "plain, seed 1 (as vit_tiny)" in Path("runs/demo/study/mine/report.html").read_text()


def test_slurm_jobs_are_chained_and_keep_paths_as_text(tmp_path):
    main(["study", "table4", "--preset=paper", "--slurm=true", "--data=my $(data)"])
    sbatch = tmp_path / "sbatch"
    sbatch.write_text('#!/bin/bash\necho "$@" >> calls\necho "$(wc -l < calls);cluster"\n')
    sbatch.chmod(0o755)
    folder = Path("runs/paper/study/table4/slurm")
    subprocess.run(
        ["bash", folder / "submit.sh", "--gpus=8"], env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, check=True
    )
    calls = [line.split()[1] for line in Path("calls").read_text().splitlines()]
    assert calls == ["--gpus=8", *(f"--dependency=afterok:{after}" for after in (1, 2, 1, 4, "1:2:3:4:5"))]
    assert "'--data=my $(data)'" in (folder / "00-pretrain.sbatch").read_text()
