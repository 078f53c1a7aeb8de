"""`ovrl finetune`: settle the inputs and the preset, then train."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.models.names import is_download
from ovrl.runs.config import Preset, choose_preset, parse
from ovrl.runs.folders import inherited_preset, preset_for_data, run_settings, stage_input

from .config import SCRATCH, FinetuneConfig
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
    source = _source(given)
    made_by = run_settings(source) if isinstance(source, Path) else {}
    preset = choose_preset(
        given.preset, *(inherited_preset(Path(source)) if made_by else preset_for_data(given.episodes or given.scenes))
    )

    variants = [given.task, f"{given.task}.{given.method}"]
    model = (
        parse("finetune", FinetuneConfig, argv, preset, variants).model if source == SCRATCH else made_by.get("model")
    )
    if given.model not in (None, model):
        raise OvrlError(f"{source} brings its own model; leave out MODEL= (--model), or add ENCODER=scratch.")
    variants += [] if str(model).endswith("_tiny") else ["large"]
    config = replace(parse("finetune", FinetuneConfig, argv, preset, variants), model=model)
    if given.continues_cloning:
        config.run = Path(source)
    else:
        config.encoder = str(source.resolve()) if isinstance(source, Path) else source
    print(f"{'policy' if config.run else 'encoder'}: {source}", flush=True)
    _find_episodes(config, preset)
    print(f"episodes: {config.episodes}", flush=True)

    start = f"{SCRATCH}-{model}" if source == SCRATCH else _short_name(source)
    data = given.scenes or given.episodes
    return config, "-".join([config.task, str(config.method), start, *([data.resolve().stem] if data else [])])


def _source(given: FinetuneConfig) -> Path | str:
    if given.continues_cloning:
        return stage_input("finetune", given.run, given.preset, "RUN", task="objectnav", method="bc")
    if given.encoder is not None and (given.encoder == SCRATCH or is_download(given.encoder)):
        return given.encoder
    path, wanted = (
        Path(given.encoder).expanduser() if given.encoder else None,
        {"model": given.model} if given.model else {},
    )
    return stage_input("pretrain", path, given.preset, "ENCODER", **wanted)


def _short_name(source: Path | str) -> str:
    if isinstance(source, str):
        return source.replace(":", "-").replace("/", "-")
    source = source.resolve()
    is_in_run = source.is_file() and run_settings(source)
    return (source.parent if is_in_run else source).name.removeprefix("objectnav-")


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
