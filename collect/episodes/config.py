"""The settings of `ovrl episodes`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, operational, require_at_least, require_at_most

MAX_PER_SCENE = 100_000


@dataclass(kw_only=True)
class EpisodesConfig(StageConfig):
    """Counts are for each scene; 0 leaves that kind out. Validation episodes do not depend on the seed."""

    scenes: Path | None = None
    """A scene file or a folder of scenes. By default the preset's generated houses."""
    up: Literal["y", "z"] | None = None
    """The scenes' up axis, if it cannot be found out."""
    imagenav: int = 2000
    """ImageNav training episodes, over four difficulty bands."""
    objectnav: int = 1000
    """ObjectNav training episodes, in scenes with labels."""
    demonstrations: int = 200
    """Scripted ObjectNav demonstrations, in training scenes with labels."""
    validation: int = 30
    """Validation episodes of each task."""
    workers: int | None = operational(None)
    """Processes, each with one scene at a time. By default one per core; 0 works in this process."""
    device: Literal["cpu", "cuda"] = operational("cpu")
    """Where frames are rendered. They are tiny, so only habitat-sim gains from `cuda`."""

    def check(self) -> None:
        counts = {name: getattr(self, name) for name in ("imagenav", "objectnav", "demonstrations", "validation")}
        require_at_least(self, **dict.fromkeys(counts, 0), workers=0, seed=0)
        require_at_most(self, **dict.fromkeys(counts, MAX_PER_SCENE))
        if not any(counts.values()):
            raise OvrlError(f"{', '.join(counts)} are all 0, so there is nothing to make; raise one.")
