"""The encoder and episodes that a run starts from, and the names that follow. This module loads no torch."""

from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.models.names import is_download
from ovrl.runs.config import Preset
from ovrl.runs.folders import run_settings, short_name, stage_input

from .splits import Kind, find_split, paper_split

SCRATCH = "scratch"


def encoder_input(encoder: str | None, model: str | None, preset: Preset | None, **settings: str) -> Path | str:
    """The encoder as given, or else the latest one that was pretrained with `model` and `settings`."""
    if encoder is not None and (encoder == SCRATCH or is_download(encoder)):
        return encoder
    path = Path(encoder).expanduser() if encoder else None
    return stage_input("pretrain", path, preset, "ENCODER", **settings, **({"model": model} if model else {}))


def stored_name(source: Path | str) -> str:
    return str(source.resolve()) if isinstance(source, Path) else source


def model_of(source: Path | str, given: str | None, default: str | None) -> str | None:
    """The backbone's name: `default` for random weights, and None if ovrl did not make `source`."""
    model = default if source == SCRATCH else run_settings(source).get("model") if isinstance(source, Path) else None
    if given not in (None, model):
        raise OvrlError(f"{source} brings its own model; leave out MODEL= (--model), or add ENCODER=scratch.")
    return model


def size_variants(model: str | None) -> list[str]:
    """A preset may shorten the runs of full-sized models."""
    return [] if str(model).endswith(("_tiny", "_mini")) else ["large"]


def run_name(words: list[str], source: Path | str, model: str | None, own_data: Path | None) -> str:
    start = f"{SCRATCH}-{model}" if source == SCRATCH else short_name(source).removeprefix("objectnav-")
    return "-".join([*words, start, *([own_data.resolve().stem] if own_data else [])])


def training_splits(
    kind: Kind, task: Kind, preset: Preset, episodes: Path | None, validation: Path | None, scenes: Path | None
) -> tuple[Path, Path | None]:
    """The split to train on, and the one for validation: as given, or else the one that goes with it."""
    train = find_split(kind, "train", preset, episodes, scenes)
    if validation is None:
        is_found = train != episodes
        return train, find_split(task, "val", preset, episodes, scenes) if is_found else _validation_beside(train, task)
    if not validation.exists():
        raise OvrlError(f"{validation} does not exist; check --val_episodes.")
    return train, validation


def _validation_beside(train: Path, task: Kind) -> Path | None:
    split = train if train.is_dir() else train.parent
    places = [split.parent.parent / task / "val", split.parent / "val"]
    if task == "objectnav" and (published := paper_split("demonstrations", "train")) and published.samefile(split):
        return paper_split(task, "val")
    return next((place for place in places if place.is_dir()), None)
