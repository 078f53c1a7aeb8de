"""Generated houses and episodes for the stages that need them. Stages meet only in files, so they run as commands."""

import subprocess
import sys
from pathlib import Path

import xxhash

from ovrl.errors import OvrlError
from ovrl.runs.config import Preset
from ovrl.runs.folders import RUNS, is_finished, stored_config


def generated_houses(preset: Preset) -> Path:
    """The preset's houses, made now if they are not there yet."""
    return _make("houses", preset, "houses")


def generated_episodes(preset: Preset, scenes: Path | None = None) -> Path:
    """Episodes and demonstrations for `scenes` (by default the preset's houses), made now if need be."""
    scenes = (scenes or generated_houses(preset)).resolve()
    name = scenes.stem
    if stored_config(RUNS / preset / "episodes" / name).get("scenes") not in (None, str(scenes)):
        name += "-" + xxhash.xxh32_hexdigest(bytes(scenes))  # other scenes go by the same name
    return _make("episodes", preset, name, "--scenes", str(scenes))


def _make(stage: str, preset: Preset, name: str, *options: str) -> Path:
    folder = RUNS / preset / stage / name
    if not is_finished(folder):
        command = [sys.executable, "-m", "ovrl", stage, "--preset", preset, "--out", str(folder), *options]
        if subprocess.run(command, check=False).returncode:
            raise OvrlError(f"`ovrl {stage}` failed; mend the cause above and run the same command again.")
    return folder
