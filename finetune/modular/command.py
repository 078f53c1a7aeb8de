"""`ovrl finetune --task objectnav_modular`: settle the encoders, the labels and the episodes, then train."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import Preset, choose_preset, parse
from ovrl.runs.folders import preset_for_input, short_name, stage_input

from ..inputs import encoder_input, model_of, run_name, size_variants, stored_name, training_splits
from .config import ModularConfig

COMMAND = "finetune --task objectnav_modular"
SIMULATOR = "simulator"


def main(argv: list[str]) -> None:
    config, name = resolve(argv)

    from ovrl.training.processes import launch

    from .training import train

    launch(train, config, name, device=config.device, processes=config.devices)


def resolve(argv: list[str]) -> tuple[ModularConfig, str]:
    given = parse(COMMAND, ModularConfig, argv)
    source = encoder_input(given.encoder, given.model, given.preset, method="ecl")
    own_data = given.scenes or given.episodes
    preset = choose_preset(given.preset, *preset_for_input(source, given.episodes or given.scenes))
    model = model_of(source, given.model, parse(COMMAND, ModularConfig, argv, preset).model)
    labels = labels_input(given.labels, preset)
    config = parse(COMMAND, ModularConfig, argv, preset, size_variants(model))
    config = replace(config, model=model, encoder=stored_name(source), labels=stored_name(labels))
    print(f"encoder: {source}\nlabels: {labels}", flush=True)
    splits = training_splits("objectnav", "objectnav", preset, config.episodes, config.val_episodes, config.scenes)
    config.episodes, config.val_episodes = splits
    print(f"episodes: {config.episodes}", flush=True)

    name = run_name([config.task], source, model, own_data)
    if short_name(labels) != f"detection-{short_name(source)}":
        name += f"-labels-{short_name(labels)}"
    return config, name + "-corners" * (config.agent.directions == 4)


def labels_input(given: str | None, preset: Preset) -> Path | str:
    if given == SIMULATOR:
        return given
    try:
        return stage_input("finetune", Path(given).expanduser() if given else None, preset, "LABELS", task="detection")
    except OvrlError as error:
        raise OvrlError(f"{error} LABELS=simulator needs no detector.") from error
