"""The settings of `ovrl finetune --task detection`. The defaults are those of ECL's code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.detector_config import DetectorConfig
from ovrl.models.names import check_model
from ovrl.runs.config import operational, require_at_least
from ovrl.training.settings import TrainerConfig


@dataclass(kw_only=True)
class DetectionConfig(TrainerConfig):
    task: Literal["detection"] = "detection"
    """Boxes and masks, by Mask R-CNN."""
    encoder: str | None = None
    """A pretrain folder, a weights file, timm:NAME, hf:OWNER/NAME or scratch. By default the latest from ECL."""
    model: str | None = None
    """The backbone: the one to build if the encoder is scratch, else the one whose latest encoder to take."""
    data: Path | None = None
    """The ECL run whose labelled frames to use. By default the encoder's, or else the latest."""
    share: float = 1.0
    """Train on only this share of the frames, drawn at random."""
    steps: int = 120_000
    """Optimiser steps."""
    batch_size: int = 32
    """Frames in a step, over all devices."""
    optimiser: Literal["sgd", "adamw"] = "sgd"
    """Both have a momentum of 0.9."""
    lr: float = 0.02
    """It falls tenfold after two thirds of the steps, and again after five sixths."""
    warmup: float = 1 / 120
    """The share of the steps over which the learning rate rises."""
    weight_decay: float = 1e-4
    """Biases and norms have none."""
    detector: DetectorConfig = field(default_factory=DetectorConfig)
    frames_at_once: int = operational(32)
    """A step is accumulated in parts of this many frames. Lower it if memory runs out."""
    workers: int | None = operational(None)
    """Reading processes for each device. By default none on a CPU, and 4 for a GPU."""

    def __post_init__(self) -> None:
        if self.model is not None:
            check_model(self.model)
        require_at_least(self, seed=0, steps=1, batch_size=1, lr=0, warmup=0, weight_decay=0, frames_at_once=1)
        require_at_least(self, workers=0, checkpoint_minutes=0)
        if not 0 < self.share <= 1:
            raise OvrlError(f"share is {self.share}; give more than 0 and at most 1.")
