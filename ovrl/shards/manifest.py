"""`manifest.json`: what a dataset holds. It is written last, so a folder that has one is complete."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ovrl.errors import OvrlError
from ovrl.files import check_version, content_hash, read_json, write_json

MANIFEST_NAME = "manifest.json"
HELD_OUT_FOLDER = "held-out"
VERSION = 1

LABELLED_FOLDER = "labelled"
TRAIN, SEEN, HELD_OUT = "train", "training-scenes", "held-out-scenes"
"""The datasets in an ECL run's folder of that name: what the explorer gathered, and two to score detectors on."""


@dataclass(frozen=True, kw_only=True)
class Shard:
    name: str
    """The path below the dataset's folder, such as `00003-000.tar` or `held-out/00009-000.tar`."""
    frames: int
    bytes: int
    hash: str
    """XXH3-128 of the file."""
    scenes: dict[str, int]
    """Frames by scene."""
    blank_frames: int = 0

    def __post_init__(self) -> None:
        name = PurePosixPath(self.name)
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"the shard {self.name!r} lies outside the dataset")

    def damage(self, folder: Path) -> str | None:
        """What is wrong with this shard's file, if anything."""
        path = folder / self.name
        if not path.is_file():
            return "is missing"
        if (size := path.stat().st_size) != self.bytes:
            return f"has {size:,} bytes instead of {self.bytes:,}"
        return None if content_hash(path) == self.hash else "has changed since it was written"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    shards: list[Shard]
    held_out: list[Shard] = field(default_factory=list)
    held_out_source: str | None = None
    """`validation scenes`, `scenes set aside` or `separate trajectories` (in the training scenes)."""
    name: str = "frames"
    """`HGSP` only for the paper's scenes and settings, with nothing missing."""
    settings: dict[str, Any] = field(default_factory=dict)
    scene_files: dict[str, str] = field(default_factory=dict)
    """Where each scene was when it was rendered."""
    shortened_scenes: dict[str, float] = field(default_factory=dict)
    """Scenes too small for the paper's rule for goals, with the least distance asked for instead."""
    failed_scenes: dict[str, str] = field(default_factory=dict)
    """The reason by scene."""
    missing_scenes: list[str] = field(default_factory=list)
    """The paper's scenes that were asked for and not found."""

    @property
    def frames(self) -> int:
        """Training frames; the held-out ones come on top."""
        return sum(shard.frames for shard in self.shards)

    @property
    def held_out_frames(self) -> int:
        return sum(shard.frames for shard in self.held_out)

    @property
    def scenes(self) -> list[str]:
        """The scenes that training sees."""
        return _scenes_of(self.shards)

    @property
    def held_out_scenes(self) -> list[str]:
        return _scenes_of(self.held_out)

    def save(self, folder: Path) -> None:
        totals = {name: getattr(self, name) for name in _DERIVED}
        write_json(folder / MANIFEST_NAME, {"version": VERSION, "name": self.name} | totals | asdict(self))

    @classmethod
    def load(cls, folder: Path | str) -> Manifest:
        path = Path(folder) / MANIFEST_NAME
        if not path.is_file():
            raise OvrlError(f"{folder} has no {MANIFEST_NAME}; run `ovrl collect` to make or finish the dataset.")
        content = read_json(path)
        try:
            check_version(path, content["version"], VERSION)
            fields = {name: value for name, value in content.items() if name not in ("version", *_DERIVED)}
            for kind in ("shards", "held_out"):
                fields[kind] = [Shard(**shard) for shard in content[kind]]
            return cls(**fields)
        except (KeyError, TypeError, ValueError) as error:
            raise OvrlError(f"{path} is not an ovrl manifest ({error!r}); run `ovrl collect` again.") from error


_DERIVED = ("frames", "held_out_frames", "scenes", "held_out_scenes")


def _scenes_of(shards: list[Shard]) -> list[str]:
    return sorted({scene for shard in shards for scene in shard.scenes})
