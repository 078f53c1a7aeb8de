"""`ovrl finetune --task detection`: settle the encoder, the frames and the preset, then train."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import choose_preset, parse
from ovrl.runs.folders import preset_for_input, run_settings, short_name, stage_input
from ovrl.shards.manifest import LABELLED_FOLDER, MANIFEST_NAME, TRAIN

from ..inputs import encoder_input, model_of, run_name, size_variants, stored_name
from .config import DetectionConfig

COMMAND = "finetune --task detection"


def main(argv: list[str]) -> None:
    config, name = resolve(argv)

    from ovrl.training.processes import launch

    from .training import train

    launch(train, config, name, device=config.device, processes=config.devices)


def resolve(argv: list[str]) -> tuple[DetectionConfig, str]:
    given = parse(COMMAND, DetectionConfig, argv)
    source = encoder_input(given.encoder, given.model, given.preset, method="ecl")
    own = source if isinstance(source, Path) and run_settings(source).get("method") == "ecl" else None
    run = stage_input("pretrain", given.data or own, given.preset, "DATA", method="ecl")
    run = run.parent if run.is_file() or run.name == LABELLED_FOLDER else run
    preset = choose_preset(given.preset, *preset_for_input(run, run))
    model = model_of(source, given.model, parse(COMMAND, DetectionConfig, argv, preset).model)
    config = parse(COMMAND, DetectionConfig, argv, preset, size_variants(model))
    config = replace(config, model=model, encoder=stored_name(source), data=labelled_frames(run))
    print(f"encoder: {source}\nlabelled frames: {config.data}", flush=True)

    name = run_name([config.task], source, model, None)
    name += f"-on-{short_name(run)}" * (short_name(run) != short_name(source))
    return config, name + f"-share-{config.share:g}" * (config.share < 1)


def labelled_frames(source: Path) -> Path:
    """The folder that holds the datasets: `source`, or the one in it."""
    for folder in (source / LABELLED_FOLDER, source):
        if (folder / TRAIN / MANIFEST_NAME).is_file():
            return folder
    raise OvrlError(f"{source} has no labelled frames; give DATA= (--data) the output of `make pretrain METHOD=ecl`.")
