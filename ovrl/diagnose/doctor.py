"""`ovrl doctor`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.diagnose.findings import Finding, guarded
from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, parse


@dataclass(kw_only=True)
class DoctorConfig(StageConfig):
    out: Path | None = None
    """The folder whose disk is checked for space. By default runs/."""
    scenes: Path | None = None
    """A scene or a folder of them to check. By default data/scene_datasets."""
    up: Literal["y", "z"] | None = None
    """The scenes' up axis. By default it is found out."""


def main(argv: list[str]) -> None:
    """Check this machine and the data, and say what to fix."""
    config = parse("doctor", DoctorConfig, argv)
    broken = []
    for finding in _findings(config):
        print(f"{finding.status:5}{finding.subject:13} {finding.text}", flush=True)
        if finding.status == "FIX":
            broken.append(finding.subject)
    if broken:
        raise OvrlError(f"found problems with: {', '.join(dict.fromkeys(broken))}; see the lines marked FIX.")
    print("Nothing to fix.")


def _findings(config: DoctorConfig) -> Iterator[Finding]:
    from ovrl.diagnose import machine

    yield from guarded("versions", machine.check_versions())
    yield from guarded("cache", machine.check_cache())
    yield from guarded("disk", machine.check_disk(config.out))
    yield from guarded("cpu", machine.check_frame("embedded", "cpu"))
    yield from guarded("gpu", machine.check_gpus())
    yield from guarded("scenes", _data_findings(config))
    yield from guarded("habitat-sim", machine.check_habitat_sim(config.sim == "habitat", config.scenes, config.up))


def _data_findings(config: DoctorConfig) -> Iterator[Finding]:
    from ovrl.diagnose import data

    yield from guarded("scenes", data.check_scenes(config.scenes, config.up))
    if config.scenes is None:
        yield from guarded("episodes", data.check_episodes())
