"""A study as a list of commands. A job's folder is named after its settings, so that studies share finished work."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import xxhash

from ovrl.files import write_bytes
from ovrl.runs.folders import RUNS, is_finished

from .config import Row, Settings, Study, StudyConfig

SBATCH_HEADER = """#!/bin/bash
#SBATCH --job-name={name}
#SBATCH --nodes=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
"""


@dataclass(frozen=True)
class Job:
    stage: str
    options: tuple[str, ...]
    out: Path
    after: tuple["Job", ...] = ()

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "ovrl", self.stage, *self.options, f"--out={self.out}"]

    @property
    def chain(self) -> list["Job"]:
        """The jobs that it needs, then itself."""
        return [*dict.fromkeys(job for need in self.after for job in need.chain), self]


def plan(study: Study, config: StudyConfig) -> dict[str, list[Job]]:
    """Each row's evaluations, one for each seed. A row that cannot be run has none."""
    seeds = range(config.seed, config.seed + config.seeds)
    return {
        row.name: [] if why_left_out(row, config) else [_evaluation(row, config, seed) for seed in seeds]
        for row in study.rows
    }


def why_left_out(row: Row, config: StudyConfig) -> str | None:
    if row.other_data and config.other_data is None:
        return "needs --other_data"
    if row.other_scenes and config.other_scenes is None:
        return "needs --other_scenes"
    models = (each.get(key) for each in (row.pretrain or {}, row.finetune) for key in ("model", "encoder"))
    if any(model in config.stand_ins and config.stand_ins[model] is None for model in models):
        return "too large for this preset"
    return None


def _evaluation(row: Row, config: StudyConfig, seed: int) -> Job:
    scenes = {"scenes": config.scenes} if config.scenes else {}
    task, needs = row.finetune.get("task"), {}
    if row.pretrain is not None:
        explored = {"scenes": config.other_scenes} if row.other_scenes else scenes
        needs["encoder"] = _pretraining(row.pretrain, config, explored, row.other_data)
    if task in ("detection", "objectnav_modular"):
        gathering = row.pretrain if row.labelled is None else row.labelled
        needs["data"] = _pretraining((gathering or {}) | {"method": "ecl"}, config, scenes)
    if task == "objectnav_modular":
        start = {key: row.finetune[key] for key in ("encoder", "model") if key in row.finetune}
        needs["labels"] = _job("finetune", config, config.detector | start | {"task": "detection"}, needs)
        del needs["data"]
        if "labels" in config.finetune | row.finetune:
            del needs["labels"]
    where = {} if task == "detection" else scenes
    trained = _job("finetune", config, config.finetune | row.finetune | where | {"seed": seed}, needs)
    return _job("evaluate", config, config.evaluate | row.evaluate, {"run": trained})


def _pretraining(settings: Settings, config: StudyConfig, scenes: Settings, other_data: bool = False) -> Job:
    settings = config.pretrain | settings
    if settings.get("method") == "ecl":
        return _job("pretrain", config, settings | scenes, {})
    if data := config.other_data if other_data else config.data:
        return _job("pretrain", config, settings | {"data": data}, {})
    return _job("pretrain", config, settings, {"data": _job("collect", config, scenes, {})})


def _job(stage: str, config: StudyConfig, settings: Settings, needs: dict[str, Job]) -> Job:
    """`needs` maps an option to the job whose output it takes."""
    settings = settings | {option: job.out for option, job in needs.items()}
    settings = {"preset": config.preset, "sim": config.sim} | settings
    if settings.get("model") in config.stand_ins:
        settings["model"] = config.stand_ins[settings["model"]]
    options = tuple(
        f"--{name}={value if isinstance(value, str | Path) else json.dumps(value)}"
        for name, value in sorted(settings.items())
    )
    words = [settings[key] for key in ("task", "method", "model") if key in settings]
    name = "-".join(["study", *words, xxhash.xxh32_hexdigest(ascii(options).encode())]).replace("/", "-")
    return Job(stage, options, RUNS / str(config.preset) / stage / name, tuple(dict.fromkeys(needs.values())))


def unfinished(evaluations: dict[str, list[Job]]) -> list[Job]:
    """Each job once, after those that it needs."""
    jobs = dict.fromkeys(job for row in evaluations.values() for last in row for job in last.chain)
    return [job for job in jobs if not is_finished(job.out)]


def write_slurm(folder: Path, jobs: list[Job], summary: list[str]) -> Path:
    """One script for each job, and `submit.sh`, which chains them and ends with the `summary` command."""
    lines = [
        "#!/bin/bash",
        "# Arguments go to every sbatch: submit.sh --partition=gpu --gpus=8 --time=48:00:00",
        "set -euo pipefail",
    ]
    lines.append(f"cd {shlex.quote(str(Path.cwd()))}")
    entries = [(job.stage, job.command, [jobs.index(need) for need in job.after if need in jobs]) for job in jobs]
    for number, (stage, command, needs) in enumerate([*entries, ("summary", summary, list(range(len(jobs))))]):
        script = folder / "slurm" / f"{number:02}-{stage}.sbatch"
        write_bytes(script, f"{SBATCH_HEADER.format(name=f'ovrl-{stage}')}exec {shlex.join(command)}\n".encode())
        dependency = " --dependency=afterok" + "".join(f":$job{need}" for need in needs) if needs else ""
        lines.append(f'job{number}=$(sbatch --parsable{dependency} "$@" {shlex.quote(str(script))} | cut -d";" -f1)')
    submit = folder / "slurm" / "submit.sh"
    write_bytes(submit, "\n".join([*lines, ""]).encode())
    return submit
