"""`ovrl study NAME`: run a table's stages as processes, and set our figures beside the paper's."""

import json
import statistics
import sys
from pathlib import Path

from ovrl.files import read_json, write_bytes
from ovrl.runs.config import choose_preset, parse
from ovrl.runs.folders import preset_for_data, run_folder
from ovrl.runs.generated import run_stage

from .config import Row, Study, StudyConfig, load_study, study_names
from .jobs import Job, plan, unfinished, why_left_out, write_slurm


def main(argv: list[str]) -> None:
    """Run one of the papers' tables: ovrl study NAME"""
    if not argv or argv[0].startswith("-"):
        parse("study", StudyConfig, argv)
        print("\n".join(f"{name:16}{load_study(name).title}" for name in study_names()))
        return
    name, *options = argv
    study, given = load_study(name), parse("study", StudyConfig, options)
    preset = choose_preset(given.preset, *preset_for_data(given.scenes or given.data))
    config = parse("study", StudyConfig, options, preset)
    folder, evaluations = run_folder("study", config, Path(name).stem), plan(study, config)
    jobs, ovrl = unfinished(evaluations), [sys.executable, "-m", "ovrl"]
    if config.slurm:
        submit = write_slurm(folder, jobs, [*ovrl, "study", *argv, f"--preset={preset}", "--slurm=false"])
        print(f"{len(jobs)} stages to run; submit them with `bash {submit} [sbatch options]`")
        return

    for number, job in enumerate(jobs, 1):
        print(f"\nstage {number} of {len(jobs)}: {job.stage} -> {job.out}", flush=True)
        run_stage(job.command)
    table = summarise(study, config, evaluations)
    write_bytes(folder / "table.md", table.encode())
    print(f"\n{table}\ntable: {folder / 'table.md'}", flush=True)
    runs = {
        _label(row, config, seed): str(job.out)
        for row in study.rows
        for seed, job in enumerate(evaluations[row.name], config.seed)
    }
    run_stage(
        [*ovrl, "report", *runs.values(), f"--labels={json.dumps(list(runs))}", f"--out={folder / 'report.html'}"]
    )


def _label(row: Row, config: StudyConfig, seed: int) -> str:
    stand_in = config.stand_ins.get((row.pretrain or row.finetune).get("model", ""))
    return row.name + (f", seed {seed}" if config.seeds > 1 else "") + (f" (as {stand_in})" if stand_in else "")


def summarise(study: Study, config: StudyConfig, evaluations: dict[str, list[Job]]) -> str:
    """A Markdown table, in percent."""
    table = [["row", *(f"{name} ({whose})" for name in study.columns for whose in ("ours", "paper"))]]
    table.append(["---"] * len(table[0]))
    for row in study.rows:
        results = [read_json(job.out / "results.json") for job in evaluations[row.name]]
        cells = [row.name]
        for name in study.columns:
            cells += [why_left_out(row, config) or _figure(results, name), str(row.paper.get(name, "-"))]
        table.append(cells)
    spread = f"; ± is the standard deviation over {config.seeds} seeds" * (config.seeds > 1)
    has_intervals = any(cell.endswith(")") for cells in table[2:] for cell in cells[1:])
    notes = [f"Preset {config.preset}, in percent{spread}{'; brackets are 95% intervals' * has_intervals}."]
    if config.preset != "paper" or config.scenes:
        notes.append(
            f"**Not comparable with the paper's figures**, which are from {study.paper_scenes} and its full recipe."
        )
    models = {each.get("model") for row in study.rows for each in (row.pretrain or {}, row.finetune)}
    notes += [
        f"{small} stands in for {large}." for large, small in config.stand_ins.items() if small and large in models
    ]
    return "\n".join(
        [f"## {study.title}", "", *(f"| {' | '.join(cells)} |" for cells in table), "", " ".join(notes), ""]
    )


def _figure(results: list[dict], name: str) -> str:
    if any(name not in each for each in results):
        return "-"
    scale, unit = (1, " m") if name.startswith("distance") else (100, "")
    values = [scale * each[name] for each in results]
    if len(values) > 1:
        return f"{statistics.fmean(values):.1f} ± {statistics.stdev(values):.1f}{unit}"
    interval = results[0].get("intervals", {}).get(name)
    return f"{values[0]:.1f}{unit}" + (f" ({scale * interval[0]:.1f}-{scale * interval[1]:.1f})" if interval else "")
