"""Run folders: one writer at a time, one set of settings, and a mark once the work is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import yaml

from ovrl.errors import OvrlError
from ovrl.faults import explaining
from ovrl.files import (
    PARTIAL_SUFFIX,
    check_version,
    content_hash,
    read_json,
    remove_partial_files,
    write_bytes,
    write_json,
)
from ovrl.runs.config import Preset, StageConfig, differences, plain
from ovrl.scenes.datasets import HABITAT_SCENES, paper_scenes

RUNS = Path("runs")
RUN_FORMAT = 1
CONFIG_FILE = "config.yaml"
STATUS_FILE = "run.json"
LOCK_FILE = ".lock"


@dataclass(frozen=True)
class Run:
    stage: str
    folder: Path
    inputs: dict[str, str] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    def finish(self, finished: bool = True) -> None:
        write_json(
            self.folder / STATUS_FILE,
            {"version": RUN_FORMAT, "stage": self.stage, "inputs": self.inputs, "finished": finished},
        )


def run_folder(stage: str, config: StageConfig, name: str) -> Path:
    return config.out or RUNS / str(config.preset) / stage / name


@contextmanager
def open_run(stage: str, config: StageConfig, name: str, inputs: dict[str, str] | None = None) -> Iterator[Run]:
    """Claim the output folder, new or resumed. Call `finish` on the result when the work is whole.

    `inputs` are content hashes by name: they tell when a path in the settings no longer holds what it did.
    A new folder is removed again if the block fails before it has written anything.
    """
    run = Run(stage, run_folder(stage, config, name), inputs or {})
    created = [folder for folder in (run.folder, *run.folder.parents) if not folder.exists()]
    if not created and not run.folder.is_dir():
        raise OvrlError(f"{run.folder} is a file; give a folder as --out.")
    if not created and not (run.folder / STATUS_FILE).exists() and _is_in_use(run.folder):
        raise OvrlError(f"{run.folder} holds files that are not an ovrl run; give a new or empty folder as --out.")
    run.folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(run.folder / LOCK_FILE, timeout=0)  # the kernel frees it, so it is never stale
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise OvrlError(f"another run is writing {run.folder}; wait for it, or give another --out.") from error
    try:
        _record_or_compare(run, config)
        remove_partial_files(run.folder)
        with explaining(config):
            yield run
        if run.finished:
            (run.folder / STATUS_FILE).touch()  # asking for a finished run again makes it the latest
    except BaseException:
        if not run.finished and not _outputs(run.folder):
            _withdraw(run.folder, created)
        raise
    finally:
        lock.release()


def _is_in_use(folder: Path) -> bool:
    return any(path.name != LOCK_FILE and path.suffix != PARTIAL_SUFFIX for path in folder.iterdir())


def _outputs(folder: Path) -> bool:
    files = (path for path in folder.rglob("*") if not path.is_dir() and path.suffix != PARTIAL_SUFFIX)
    return any(path.name not in (CONFIG_FILE, STATUS_FILE, LOCK_FILE) for path in files)


def _withdraw(folder: Path, created: list[Path]) -> None:
    """Remove a run that made nothing, and the folders that were made for it."""
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for made in created:
        if not any(made.iterdir()):
            made.rmdir()


def _record_or_compare(run: Run, config: StageConfig) -> None:
    if not (run.folder / CONFIG_FILE).exists() or not (run.finished or _outputs(run.folder)):
        run.finish(False)  # first, since it marks the folder as ours
        write_bytes(run.folder / CONFIG_FILE, yaml.safe_dump(plain(config), sort_keys=False).encode())
    elif (stage := _status(run.folder)["stage"]) != run.stage:
        raise OvrlError(f"{run.folder} is the output of `ovrl {stage}`; give another --out.")
    elif changes := differences(stored_config(run.folder), config):
        raise OvrlError(
            f"{run.folder} was made with other settings ({'; '.join(changes)}); give another --out, or delete it."
        )
    elif changed := [name for name, value in _status(run.folder)["inputs"].items() if run.inputs.get(name) != value]:
        raise OvrlError(f"the {changed[0]} changed since {run.folder} was made; give another --out, or delete it.")


def _status(folder: Path) -> dict[str, Any]:
    status = read_json(folder / STATUS_FILE)
    check_version(folder / STATUS_FILE, status.get("version"), RUN_FORMAT)
    return status


def is_finished(folder: Path) -> bool:
    return (folder / STATUS_FILE).exists() and _status(folder)["finished"]


def stored_config(folder: Path) -> dict[str, Any]:
    """The resolved settings of the run in `folder`; empty if it is not a run."""
    if not (folder / STATUS_FILE).exists() or not (folder / CONFIG_FILE).exists():
        return {}
    return yaml.safe_load((folder / CONFIG_FILE).read_bytes())


def stage_input(stage: str, given: Path | None, preset: Preset | None, flag: str, **settings: str) -> Path:
    """The path given as `flag` (such as DATA), else the latest finished output of `stage` with `settings`."""
    if given is not None:
        if not given.exists():
            raise OvrlError(f"{given} does not exist; check {flag}= (--{flag.lower()}).")
        return given
    marks = [mark for mark in RUNS.glob(f"{preset or '*'}/{stage}/*/{STATUS_FILE}") if is_finished(mark.parent)]
    marks = [mark for mark in marks if settings.items() <= stored_config(mark.parent).items()]
    if not marks:
        wanted = settings | ({"preset": preset} if preset else {})
        maker = " ".join(
            [
                "make",
                "collect-hgsp" if stage == "collect" else stage,
                *(f"{name.upper()}={value}" for name, value in wanted.items()),
            ]
        )
        raise OvrlError(
            f"no finished {stage} output is in {RUNS / (preset or '')}; "
            f"run `{maker}` (`ovrl {stage}`) first, or give {flag}= (--{flag.lower()})."
        )
    return max(marks, key=lambda mark: mark.stat().st_mtime_ns).parent


def inherited_preset(source: Path) -> tuple[Preset, str]:
    """The preset that a stage takes from its input, and the reason. The user's own data is `custom`."""
    if preset := run_settings(source).get("preset"):
        return preset, f"that of the input, {source}"
    return "custom", f"{source} is your own data"


def run_settings(source: Path) -> dict[str, Any]:
    """The settings of the run that made this folder or file; empty if ovrl did not make it."""
    return stored_config(source if source.is_dir() else source.parent)


def preset_for_input(source: Path | str | None, own_data: Path | None) -> tuple[Preset, str]:
    """The preset, and why: that of the run that made `source`, else the one that the data calls for."""
    is_ours = isinstance(source, Path) and run_settings(source)
    return inherited_preset(Path(str(source))) if is_ours else preset_for_data(own_data)


def short_name(source: Path | str) -> str:
    """What a later run's name calls this input: a file in a run goes by the run."""
    if isinstance(source, str):
        return source.replace(":", "-").replace("/", "-")
    source = source.resolve()
    return (source.parent if source.is_file() and run_settings(source) else source).name


def weights_hash(label: str, source: Path | str | None, file: str) -> dict[str, str]:
    """An input for `open_run`: `source` itself, or its `file`. Nothing if it is a name rather than a path."""
    path = Path(source or "", file) if Path(source or "").is_dir() else Path(str(source))
    return {label: content_hash(path)} if source and path.is_file() else {}


def preset_for_data(own: Path | None) -> tuple[Preset, str]:
    """The preset, and why, when there is no earlier stage to take it from."""
    if own:
        return inherited_preset(own)
    if paper_scenes():
        return "paper", f"HM3D or Gibson is in {HABITAT_SCENES}"
    return "demo", f"no SCENES= was given, and {HABITAT_SCENES} has neither HM3D nor Gibson"
