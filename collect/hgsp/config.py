"""The settings of `ovrl collect`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.runs.config import StageConfig, operational, require_at_least, require_at_most

HGSP_FRAMES = 1_450_000
HGSP_SCENES = 872


@dataclass(kw_only=True)
class CollectConfig(StageConfig):
    scenes: Path | None = None
    """A scene file, or any folder of them. By default HM3D and Gibson in data/scene_datasets, else generated houses."""
    up: Literal["y", "z"] | None = None
    """The up axis of the scene files. By default it is found out."""
    frames: int | None = HGSP_FRAMES
    """Training frames in all, exactly. null gives each scene the paper's share, 1,663."""
    held_out_frames: int | None = None
    """Further frames, kept apart for pretraining's validation loss. By default a twentieth as many, up to 2,048."""
    size: int = 512
    """Width and height in pixels."""
    hfov: float = 90.0
    """Field of view in degrees."""
    quality: int = 75
    """JPEG quality."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to render. auto is cuda if this machine has it. Devices differ slightly, so a run keeps to one."""
    workers: int | None = operational(None)
    """Ray workers. By default one per core that memory allows. 0 works in this process, without Ray."""

    def check(self) -> None:
        require_at_least(self, frames=1, held_out_frames=0, size=16, hfov=10, quality=1, workers=0, seed=0)
        require_at_most(self, frames=10**9, held_out_frames=10**8, size=4096, hfov=170, quality=100, workers=4096)

    def training_total(self, scenes: int) -> int:
        return self.frames or scenes * round(HGSP_FRAMES / HGSP_SCENES)

    def held_out_total(self, scenes: int) -> int:
        if self.held_out_frames is not None:
            return self.held_out_frames
        return min(max(self.training_total(scenes) // 20, 1), 2048)

    @property
    def is_paper_recipe(self) -> bool:
        paper = CollectConfig()
        return all(getattr(self, name) == getattr(paper, name) for name in ("frames", "size", "hfov", "quality"))
