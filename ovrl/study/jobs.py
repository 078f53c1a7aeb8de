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
    after: "Job | None" = None

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "ovrl", self.stage, *self.options, f"--out={self.out}"]

    @property
    def chain(self) -> list["Job"]:
        """The jobs that it needs, then itself."""
        return [*(self.after.chain if self.after else []), self]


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
    models = (each.get(key) for each in (row.pretrain or {}, row.finetune) for key in ("model", "encoder"))
    if any(model in config.stand_ins and config.stand_ins[model] is None for model in models):
        return "too large for this preset"
    return None


def _evaluation(row: Row, config: StudyConfig, seed: int) -> Job:
    scenes = {"scenes": config.scenes} if config.scenes else {}
    encoder = None
    if row.pretrain is not None:
        data, collection = (config.other_data, None) if row.other_data else _shards(config, scenes)
        encoder = _job("pretrain", config, config.pretrain | row.pretrain | {"data": data}, collection)
    start = {"encoder": encoder.out} if encoder else {}
    policy = _job("finetune", config, config.finetune | row.finetune | scenes | start | {"seed": seed}, encoder)
    return _job("evaluate", config, config.evaluate | row.evaluate | {"run": policy.out}, policy)


def _shards(config: StudyConfig, scenes: Settings) -> tuple[Path, Job | None]:
    if config.data:
        return config.data, None
    collection = _job("collect", config, scenes, None)
    return collection.out, collection


def _job(stage: str, config: StudyConfig, settings: Settings, after: Job | None) -> Job:
    settings = {"preset": config.preset, "sim": config.sim} | settings
    if settings.get("model") in config.stand_ins:
        settings["model"] = config.stand_ins[settings["model"]]
    options = tuple(
        f"--{name}={value if isinstance(value, str | Path) else json.dumps(value)}"
        for name, value in sorted(settings.items())
    )
    words = [settings[key] for key in ("task", "method", "model") if key in settings]
    name = "-".join(["study", *words, xxhash.xxh32_hexdigest(ascii(options).encode())]).replace("/", "-")
    return Job(stage, options, RUNS / str(config.preset) / stage / name, after)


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
    entries = [(job.stage, job.command, [jobs.index(job.after)] if job.after in jobs else []) for job in jobs]
    for number, (stage, command, needs) in enumerate([*entries, ("summary", summary, list(range(len(jobs))))]):
        script = folder / "slurm" / f"{number:02}-{stage}.sbatch"
        write_bytes(script, f"{SBATCH_HEADER.format(name=f'ovrl-{stage}')}exec {shlex.join(command)}\n".encode())
        dependency = " --dependency=afterok" + "".join(f":$job{need}" for need in needs) if needs else ""
        lines.append(f'job{number}=$(sbatch --parsable{dependency} "$@" {shlex.quote(str(script))} | cut -d";" -f1)')
    submit = folder / "slurm" / "submit.sh"
    write_bytes(submit, "\n".join([*lines, ""]).encode())
    return submit
