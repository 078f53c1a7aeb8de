"""`ovrl finetune`: settle the inputs and the preset, then train."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import choose_preset, parse, peek
from ovrl.runs.folders import preset_for_input, stage_input

from .config import FinetuneConfig
from .detection import command as detection
from .inputs import encoder_input, model_of, run_name, size_variants, stored_name, training_splits
from .modular import command as modular
from .splits import Kind

ECL_TASKS = {"detection": detection.main, "objectnav_modular": modular.main}


def main(argv: list[str]) -> None:
    """Train an ImageNav or ObjectNav policy, or a detector, from an encoder."""
    task = peek(argv, "task")
    if isinstance(task, str) and task not in ("imagenav", "objectnav"):
        if task not in ECL_TASKS:
            raise OvrlError(f"there is no task {task!r}; choose from imagenav, objectnav, {', '.join(ECL_TASKS)}.")
        return ECL_TASKS[task](argv)
    config, name = resolve(argv)

    from ovrl.training.processes import launch

    from .training import train

    launch(train, config, name, device=config.device, processes=config.devices)


def resolve(argv: list[str]) -> tuple[FinetuneConfig, str]:
    """The full settings, with every input named, and the run's name."""
    given = parse("finetune", FinetuneConfig, argv)
    source = (
        stage_input("finetune", given.run, given.preset, "RUN", task="objectnav", method="bc")
        if given.continues_cloning
        else encoder_input(given.encoder, given.model, given.preset)
    )
    preset = choose_preset(given.preset, *preset_for_input(source, given.episodes or given.scenes))

    variants = [given.task, f"{given.task}.{given.method}"]
    model = model_of(source, given.model, parse("finetune", FinetuneConfig, argv, preset, variants).model)
    variants += size_variants(model)
    config = replace(parse("finetune", FinetuneConfig, argv, preset, variants), model=model)
    if given.continues_cloning:
        config.run = Path(source)
    else:
        config.encoder = stored_name(source)
    print(f"{'policy' if config.run else 'encoder'}: {source}", flush=True)
    kind: Kind = "demonstrations" if config.method == "bc" else config.task
    splits = training_splits(kind, config.task, preset, config.episodes, config.val_episodes, config.scenes)
    config.episodes, config.val_episodes = splits
    print(f"episodes: {config.episodes}", flush=True)

    return config, run_name([config.task, str(config.method)], source, model, given.scenes or given.episodes)
