"""Writing frames as a plain WebDataset shard. The same samples always give the same bytes."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from ovrl.files import atomic_path, content_hash
from ovrl.shards.manifest import Shard

_LONGEST_FOLDER = 60  # a plain tar header has room for 100 characters


@dataclass(frozen=True, kw_only=True)
class Sample:
    scene: str
    trajectory: int
    """Unique within the scene."""
    step: int
    position: tuple[float, float, float]
    """The agent's feet."""
    yaw: float
    action: int
    """The `ovrl.sim.backend.Action` that led to this frame."""
    jpeg: bytes
    blank: bool = False
    objects: list[dict[str, Any]] | None = None
    """In a labelled frame; see `ovrl.shards.objects`."""

    @property
    def key(self) -> str:
        return f"{_folder_name(self.scene)}/{self.trajectory:07d}/{self.step:04d}"

    @property
    def label(self) -> bytes:
        """The sample's `.json` member."""
        place = {"scene": self.scene, "trajectory": self.trajectory, "step": self.step}
        pose = {"position": self.position, "yaw": self.yaw}
        objects = {} if self.objects is None else {"objects": self.objects}
        return json.dumps(place | {"pose": pose, "action": self.action} | objects).encode()


def write_shard(folder: Path, name: str, samples: Iterable[Sample]) -> Shard:
    """Stream `samples` into `folder / name`, which appears whole or not at all."""
    from webdataset import TarWriter  # it imports torch

    scenes: Counter[str] = Counter()
    blank_frames = 0
    with atomic_path(folder / name) as partial:
        with partial.open("wb", buffering=1 << 20) as file, TarWriter(file, encoder=False, mtime=0) as tar:
            for sample in samples:
                tar.write({"__key__": sample.key, "jpg": sample.jpeg, "json": sample.label})
                scenes[sample.scene] += 1
                blank_frames += sample.blank
        return Shard(
            name=name,
            frames=scenes.total(),
            bytes=partial.stat().st_size,
            hash=content_hash(partial),
            scenes=dict(scenes),
            blank_frames=blank_frames,
        )


def _folder_name(scene: str) -> str:
    """A name that any tar reader and file system takes, and that still tells scenes apart."""
    plain = re.sub(r"[^A-Za-z0-9-]", "_", scene).lstrip("_")[:_LONGEST_FOLDER]
    return plain if plain == scene else f"{plain}-{xxhash.xxh32_hexdigest(ascii(scene).encode())}"
