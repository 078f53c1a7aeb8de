"""What Habitat's stage and dataset configs say about placing a scene in the world."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.datasets import absolute, enclosing_folders, scene_stem
from ovrl.scenes.mesh import Up
from ovrl.scenes.sources import read_source

Vector = tuple[float, float, float]

STAGE_SUFFIX = ".stage_config.json"
DATASET_SUFFIX = ".scene_dataset_config.json"


@dataclass(frozen=True)
class Placement:
    """The fields of a stage config that move a mesh; habitat-sim ignores `origin` and `units_to_meters`."""

    up: Vector
    front: Vector
    scale: Vector = (1.0, 1.0, 1.0)

    @classmethod
    def along(cls, axis: Up, scale: Vector = (1.0, 1.0, 1.0)) -> "Placement":
        if axis == "z":
            return cls((0.0, 0.0, 1.0), (0.0, 1.0, 0.0), scale)
        return cls((0.0, 1.0, 0.0), (0.0, 0.0, -1.0), scale)

    @property
    def axis(self) -> Up:
        return "z" if abs(self.up[2]) > abs(self.up[1]) else "y"

    @property
    def matrix(self) -> NDArray[np.float32]:
        """[3, 3], from the file's frame to the world's."""
        up, front = (np.divide(vector, np.linalg.norm(vector)) for vector in (self.up, self.front))
        return np.asarray(np.diag(self.scale) @ np.stack([np.cross(front, up), up, -front]), np.float32)


@dataclass(frozen=True)
class StageSettings:
    placement: Placement | None = None
    """None if no config gives `up`."""
    scale: Vector | None = None


def stage_settings(scene: Path) -> StageSettings:
    """A scene's own stage config, over the defaults of the nearest dataset config that covers it."""
    scene = absolute(scene)
    layers = list(_attribute_layers(scene))
    stated = {
        name: (_vector(config, name, attributes[name]), config)
        for config, attributes in reversed(layers)
        for name in ("up", "front", "scale")
        if name in attributes
    }
    scale = stated["scale"][0] if "scale" in stated else None
    if scale and min(scale) <= 0:
        raise OvrlError(f'{stated["scale"][1]} has the "scale" {list(scale)}; make all three numbers positive.')
    if "up" not in stated:
        return StageSettings(scale=scale)
    up, config = stated["up"]
    # Of Habitat's two usual fronts, the one that suits this up axis.
    front = stated["front"][0] if "front" in stated else Placement.along("z" if up[2] else "y").front
    lengths = float(np.linalg.norm(up) * np.linalg.norm(front))
    if not lengths or abs(np.dot(up, front)) > 1e-3 * lengths:
        raise OvrlError(f'{config} has "up" {list(up)} and "front" {list(front)}; give two perpendicular directions.')
    return StageSettings(Placement(up, front, scale or (1.0, 1.0, 1.0)), scale)


def _attribute_layers(scene: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each config that speaks of the scene, with its attributes; the most specific first."""
    yield from _stage_config(scene, _configs_in(scene.parent, STAGE_SUFFIX))
    for folder in enclosing_folders(scene):
        for config in _configs_in(folder, DATASET_SUFFIX):
            stages = _section(config, _read_config(config), "stages")
            paths = _section(config, stages, "paths")
            listed = _stage_config(scene, _listed_stage_configs(folder, _patterns(config, paths, ".json")))
            yield from listed
            meshes = [pattern for suffix in paths if suffix != ".json" for pattern in _patterns(config, paths, suffix)]
            if listed or not paths or any(_covers(folder, pattern, scene) for pattern in meshes):
                yield config, _section(config, stages, "default_attributes")


def _configs_in(folder: Path, suffix: str) -> list[Path]:
    """Not macOS's `._` twins, nor the links of HM3D's downloader, which break when the dataset is moved."""
    return sorted(path for path in folder.glob(f"[!.]*{suffix}") if path.is_file())


def _stage_config(scene: Path, candidates: list[Path]) -> list[tuple[Path, dict[str, Any]]]:
    """The first candidate whose render asset is the scene, if any."""
    own_names = (scene_stem(scene) + STAGE_SUFFIX, scene.stem + STAGE_SUFFIX)
    for config in sorted(candidates, key=lambda config: (config.name not in own_names, config)):
        attributes = _read_config(config)
        asset = attributes.get("render_asset")
        if asset is None or "%%" in str(asset):
            if config.name in own_names:
                return [(config, attributes)]
        elif os.path.realpath(config.parent / str(asset).replace("\\", "/")) == os.path.realpath(scene):
            return [(config, attributes)]
    return []


def _listed_stage_configs(folder: Path, patterns: list[str]) -> list[Path]:
    # Path.glob refuses absolute patterns.
    found = [folder / match for pattern in patterns for match in glob(pattern, root_dir=folder)]  # noqa: PTH207
    inside = [config for path in found if path.is_dir() for config in _configs_in(path, STAGE_SUFFIX)]
    return inside + [path for path in found if path.name.endswith(STAGE_SUFFIX)]


def _covers(folder: Path, pattern: str, scene: Path) -> bool:
    """Whether a search path names the scene or its folder."""
    wanted, below = _parts(folder, pattern), scene.parts[len(folder.parts) :]
    for parts in (below, below[:-1]):
        # HM3D's configs list 800 folders by name; comparing those directly avoids compiling 800 patterns.
        if len(parts) == len(wanted) and all(
            part == want or (not set(want).isdisjoint("*?[") and fnmatchcase(part, want))
            for part, want in zip(parts, wanted, strict=True)
        ):
            return True
    return False


@lru_cache(maxsize=1 << 13)
def _parts(folder: Path, pattern: str) -> tuple[str, ...]:
    return Path(os.path.relpath(folder / pattern, folder)).parts


def _read_config(path: Path) -> dict[str, Any]:
    return _parse_config(path, read_source(path))


@lru_cache(maxsize=64)
def _parse_config(path: Path, data: bytes) -> dict[str, Any]:
    try:
        config = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise OvrlError(f"{path} is not valid JSON ({error}); repair it or fetch it again.") from error
    if not isinstance(config, dict):
        raise OvrlError(f"{path} does not hold a JSON object; repair it or fetch it again.")
    return config


def _section(config: Path, parent: dict[str, Any], name: str) -> dict[str, Any]:
    section = parent.get(name) or {}
    if not isinstance(section, dict):
        raise OvrlError(f'"{name}" in {config} is not a JSON object; repair it.')
    return section


def _patterns(config: Path, paths: dict[str, Any], suffix: str) -> list[str]:
    patterns = paths.get(suffix) or []
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise OvrlError(f"The stage paths for {suffix!r} in {config} are not a list of strings; repair them.")
    return [pattern.replace("\\", "/") for pattern in patterns]


def _vector(config: Path, name: str, value: Any) -> Vector:
    if not (
        isinstance(value, list) and len(value) == 3 and all(type(x) in (int, float) and abs(x) < 1e9 for x in value)
    ):
        raise OvrlError(f'"{name}" in {config} is {value!r}; give a list of three numbers.')
    return (float(value[0]), float(value[1]), float(value[2]))
