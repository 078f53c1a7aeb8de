"""`ovrl finetune`: settle the inputs and the preset, then train."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import Preset, choose_preset, parse
from ovrl.runs.folders import preset_for_input, stage_input

from .config import FinetuneConfig
from .inputs import encoder_input, model_of, run_name, size_variants
from .splits import PAPER_EPISODES, Kind, find_split


def main(argv: list[str]) -> None:
    """Train an ImageNav or ObjectNav policy from an encoder."""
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
        config.encoder = str(source.resolve()) if isinstance(source, Path) else source
    print(f"{'policy' if config.run else 'encoder'}: {source}", flush=True)
    _find_episodes(config, preset)
    print(f"episodes: {config.episodes}", flush=True)

    return config, run_name([config.task, str(config.method)], source, model, given.scenes or given.episodes)


def _find_episodes(config: FinetuneConfig, preset: Preset) -> None:
    given, kind = config.episodes, "demonstrations" if config.method == "bc" else config.task
    config.episodes = find_split(kind, "train", preset, given, config.scenes)  # type: ignore[arg-type]
    if config.val_episodes is not None:
        if not config.val_episodes.exists():
            raise OvrlError(f"{config.val_episodes} does not exist; check --val_episodes.")
    elif config.episodes != given:
        config.val_episodes = find_split(config.task, "val", preset, given, config.scenes)
    else:
        config.val_episodes = _validation_beside(config.episodes, config.task)


def _validation_beside(train: Path, task: Kind) -> Path | None:
    split = train if train.is_dir() else train.parent
    places = [split.parent.parent / task / "val", split.parent / "val"]
    if task == "objectnav" and split.resolve().parent == PAPER_EPISODES["demonstrations"][0].resolve():
        places.insert(0, PAPER_EPISODES[task][0] / "val")
    return next((place for place in places if place.is_dir()), None)
