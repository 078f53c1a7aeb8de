"""Generated houses and episodes for the stages that need them. Stages meet only in files, so they run as commands."""

import signal
import subprocess
import sys
from pathlib import Path

import filelock
import xxhash

from ovrl.errors import OvrlError
from ovrl.runs.config import Preset
from ovrl.runs.folders import RUNS, is_finished, stored_config
from ovrl.signals import Terminated, forwarding_signals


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


def run_stage(command: list[str]) -> None:
    """Run `python -m ovrl ...`. Told to stop, this passes the word on and waits, so that the stage can save."""
    with subprocess.Popen(command) as stage, forwarding_signals([stage.pid]):
        status = stage.wait()
    if status in (Terminated.STATUS, 128 + signal.SIGINT):
        raise SystemExit(status)  # the stage has said how to resume
    if status:
        raise OvrlError(f"`ovrl {command[3]}` did not finish; mend the cause above and run the same command to resume.")


def _make(stage: str, preset: Preset, name: str, *options: str) -> Path:
    folder = RUNS / preset / stage / name
    if not is_finished(folder):
        with filelock.FileLock(folder.with_name(f".{name}.lock")):  # of runs started together, one makes it for all
            if not is_finished(folder):
                run_stage([sys.executable, "-m", "ovrl", stage, "--preset", preset, "--out", str(folder), *options])
    return folder
