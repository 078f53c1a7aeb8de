"""`ovrl evaluate`: settle the policy, the episodes and the preset, then score."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.runs.config import choose_preset, parse
from ovrl.runs.folders import preset_for_input, run_settings, short_name, stage_input

from ..detection.command import labelled_frames
from ..inputs import size_variants, stored_name
from ..modular.command import labels_input
from ..splits import find_split
from .config import EvaluateConfig


def main(argv: list[str]) -> None:
    """Score a policy on held-out episodes, or a detector on held-out frames, with pictures and a report."""
    config, name = resolve(argv)

    from ovrl.training.processes import launch

    evaluator = import_module("..detection.evaluator" if config.task == "detection" else ".evaluator", __package__)
    launch(evaluator.evaluate, config, name, device=config.device, processes=config.devices)


def resolve(argv: list[str]) -> tuple[EvaluateConfig, str]:
    """The full settings, with every input named, and the output's name."""
    given = parse("evaluate", EvaluateConfig, argv)
    wanted = {"task": str(given.task)} if given.task else {}
    run = stage_input("finetune", given.run, given.preset, "RUN", **wanted) if given.agent == "policy" else None
    trained = run_settings(run) if run else {}
    preset = choose_preset(given.preset, *preset_for_input(run, given.episodes or given.scenes))
    config = parse("evaluate", EvaluateConfig, argv, preset, size_variants(trained.get("model")) if run else [])
    task = (trained.get("task") or _task_of(run)) if run else config.task
    if config.task not in (None, task):
        kind = "a detector" if task == "detection" else f"an {task} policy"
        raise OvrlError(f"{run} is {kind}, not {config.task}; leave out --task.")
    config.run, config.task = run, task
    given.check_options(str(task))
    if run and config.task == "detection":
        made_from = config.data or (trained.get("data") and Path(trained["data"]))
        config.data = labelled_frames(stage_input("pretrain", made_from, preset, "DATA", method="ecl"))
        print(f"detector: {run}\nlabelled frames: {config.data}", flush=True)
        return config, short_name(run) + (f"-on-{short_name(config.data.parent)}" if given.data else "")
    labels = config.labels and labels_input(config.labels, preset)
    config.labels = stored_name(labels) if labels else None

    own_data = given.episodes or given.scenes
    if not own_data and trained.get("val_episodes") and preset == trained["preset"]:
        config.episodes = Path(trained["val_episodes"])
        config.scenes = trained["scenes"] and Path(trained["scenes"])
    config.episodes = find_split(config.rules, "val", preset, config.episodes, config.scenes)
    print(f"{'policy' if run else 'agent'}: {run or config.agent}\nepisodes: {config.episodes}", flush=True)

    subject = short_name(run) if run else f"{config.task}-{config.agent}"
    parts = [subject, own_data and f"on-{own_data.resolve().stem}", config.sim != "embedded" and config.sim]
    parts += [config.difficulty, config.sticky_walls and "sticky-walls"]
    parts += [labels and f"labels-{short_name(labels)}", config.random_directions and "random-directions"]
    if config.sliding is not None:
        parts.append("sliding" if config.sliding else "no-sliding")
    return config, "-".join(filter(None, parts))  # type: ignore[arg-type]


def _task_of(run: Path) -> Any:
    from ovrl.models.detector import DETECTOR
    from ovrl.models.policy_file import load_policy

    from ..modular.networks import MODULAR

    if MODULAR.holds(run):
        return "objectnav_modular"
    return "detection" if DETECTOR.holds(run) else load_policy(run)[0].spec.task
