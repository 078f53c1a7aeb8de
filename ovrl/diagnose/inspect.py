"""`ovrl inspect PATH`."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, parse, require_at_least
from ovrl.runs.folders import RUNS
from ovrl.scenes.datasets import absolute, find_scenes, scene_name
from ovrl.shards.manifest import MANIFEST_NAME
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY, open_backend

MAX_VIEWS = 120


@dataclass(kw_only=True)
class InspectConfig(StageConfig):
    out: Path | None = None
    """The output folder. By default runs/inspect/NAME."""
    path: Path | None = None
    """A scene, a folder of scenes, or a collected dataset; `--path` may be left out."""
    up: Literal["y", "z"] | None = None
    """The scene's up axis. By default it is found out."""
    body: Literal["imagenav", "objectnav"] = "imagenav"
    """Whose navmesh and eye height to show."""
    views: int = 12
    """Sample views of each scene."""
    limit: int = 4
    """How many scenes of a folder to show, spread over its list."""


def main(argv: list[str]) -> None:
    """Draw a scene's floors and sample views, or report on a dataset."""
    config = parse("inspect", InspectConfig, _naming_the_path(argv))
    require_at_least(config, views=1, limit=1, seed=0)
    if config.views > MAX_VIEWS:
        raise OvrlError(f"views is {config.views}, but at most {MAX_VIEWS} fit on a sheet; lower it.")
    if config.path is None:
        raise OvrlError(
            "there is nothing to inspect; give a scene, a folder of scenes or a dataset: ovrl inspect PATH."
        )
    path = config.path.parent if config.path.name == MANIFEST_NAME else config.path
    out = config.out or RUNS / "inspect" / (absolute(path).name if path.is_dir() else scene_name(path))
    if out.exists() and not out.is_dir():
        raise OvrlError(f"{out} is a file; give a folder as --out.")
    if (path / MANIFEST_NAME).is_file() or (path / ".progress").is_dir():
        from ovrl.shards.report import write_dataset_report

        print(f"report: {write_dataset_report(path, out)}")
    else:
        _inspect_scenes(path, out, config)


def _naming_the_path(argv: list[str]) -> list[str]:
    """Every option takes one value, so a word that follows none is the path."""
    named, is_value = [], False
    for word in argv:
        named.append(word if is_value or word.startswith("-") else f"--path={word}")
        is_value = not is_value and word.startswith("--") and "=" not in word
    if sum(word.partition("=")[0] == "--path" for word in named) > 1:
        raise OvrlError("`ovrl inspect` takes one path; give the folder that holds them, or quote a name with spaces.")
    return named


def _inspect_scenes(path: Path, out: Path, config: InspectConfig) -> None:
    scenes = find_scenes(path)
    count = min(config.limit, len(scenes))
    if count < len(scenes):
        print(f"{path} holds {len(scenes):,} scenes; showing {count} (--limit sets how many).")
    from ovrl.diagnose.portrait import portray

    body = IMAGENAV_BODY if config.body == "imagenav" else OBJECTNAV_BODY
    with closing(open_backend(config.sim, "cpu", config.up)) as backend:
        for index in range(count):
            portray(scenes[index * len(scenes) // count], backend, body, config.up, config.views, config.seed, out)
