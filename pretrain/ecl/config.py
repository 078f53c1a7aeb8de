"""The settings of `ovrl pretrain --method ecl`. The defaults are the paper's, or else those of its authors' code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.names import RESNETS
from ovrl.runs.config import require_at_least
from ovrl.scenes.categories import CATEGORIES
from ovrl.training.settings import BatchConfig, PPOConfig, TrainerConfig

WINDOW_STRIDE = 2
MAX_HEIGHT = 2048


@dataclass(kw_only=True)
class CuriosityConfig:
    """The explorer's reward."""

    alpha: float = 1.0
    """e2cl: the weight of unusual actions beside unusual views."""
    lr: float = 1e-4
    """Of the reward's own networks."""

    def __post_init__(self) -> None:
        require_at_least(self, alpha=0, lr=0)


@dataclass(kw_only=True)
class RepresentationConfig:
    """Behavioural awareness and geometric consistency."""

    window: int = 8
    """Actions in a window, which has one frame more."""
    beta: float = 0.2
    """The weight of geometric consistency in the visual encoder's loss."""
    lr: float = 2.5e-4
    """Adam's."""
    epochs: int = 4
    """Passes over each rollout."""
    minibatches: int = 1
    """Optimiser steps in a pass. A window's negatives are the others in its mini-batch, on every device."""
    head_size: int = 512
    """The width of the projection and prediction networks."""
    cloud_size: int = 1024
    """The point encoder's features."""
    points_per_frame: int = 1024
    """Pixels of each frame that are lifted into the 3D map."""
    points: int = 4096
    """In a window's cloud."""

    def __post_init__(self) -> None:
        require_at_least(self, window=1, beta=1e-6, lr=0, epochs=1, minibatches=1, head_size=1, cloud_size=1)
        require_at_least(self, points_per_frame=1, points=1)


@dataclass(kw_only=True)
class LabelledConfig:
    """Frames with the simulator's boxes and masks, for `make finetune TASK=detection`."""

    frames: int = 250_000
    """To gather from the rollouts. With 0 there are no labelled frames at all."""
    height: int = 480
    """Their pixels. They are 4:3."""
    per_training_scene: int = 200
    """Further frames from random poses, to score detectors on."""
    per_held_out_scene: int = 1000
    """Likewise."""

    def __post_init__(self) -> None:
        require_at_least(self, frames=0, height=16, per_training_scene=1, per_held_out_scene=1)


@dataclass(kw_only=True)
class EclConfig(TrainerConfig):
    method: Literal["ecl"] = "ecl"
    """Embodied contrastive learning."""
    scenes: Path | None = None
    """The scenes to explore. By default the preset's: Gibson's labelled ones, or generated houses."""
    up: Literal["y", "z"] | None = None
    """The scenes' up axis. By default it is found out."""
    model: str = "resnet50"
    """The visual encoder: resnet_tiny, resnet_mini, resnet50_half or resnet50."""
    explorer: Literal["e2cl", "crl", "rnd", "random"] = "e2cl"
    """What rewards the explorer; random is a walk that learns no policy."""
    labels: str = "simulator"
    """The source of the 3D map's class scores: simulator, a detector's folder or file, or none."""
    categories: list[str] = field(default_factory=lambda: list(CATEGORIES))
    """The classes of the map and of the labelled frames."""
    steps: int = 4_096_000
    """Environment steps in all."""
    episode_steps: int = 512
    """The length of an episode."""
    camera_height: int = 480
    """Pixels of the 4:3 camera. The encoder sees half as many, by average pooling."""
    hidden_size: int = 512
    """Of the explorer's LSTM."""
    lr: float = 2.5e-4
    """The explorer's. It falls to 0 over the run, as ppo.clip does."""
    max_grad_norm: float = 0.5
    """The explorer's gradients are clipped to this length."""
    survey_episodes: int = 40
    """Held-out episodes at the end, in which the explorer is compared with a random walk."""
    batch: BatchConfig = field(default_factory=lambda: BatchConfig(environments=20, rollout=32, frames_at_once=160))
    ppo: PPOConfig = field(default_factory=lambda: PPOConfig(epochs=4, clip=0.1))
    curiosity: CuriosityConfig = field(default_factory=CuriosityConfig)
    representation: RepresentationConfig = field(default_factory=RepresentationConfig)
    labelled: LabelledConfig = field(default_factory=LabelledConfig)

    def __post_init__(self) -> None:
        if self.model not in RESNETS:
            raise OvrlError(f"ecl has no model {self.model!r}; give MODEL= (--model) {', '.join(RESNETS)}.")
        require_at_least(self, seed=0, steps=1, episode_steps=self.batch.rollout, camera_height=32, hidden_size=1)
        require_at_least(self.batch, rollout=2)
        require_at_least(self, lr=0, max_grad_norm=1e-6, survey_episodes=2, checkpoint_minutes=0)
        for name, height in (("camera_height", self.camera_height), ("labelled.height", self.labelled.height)):
            if height > MAX_HEIGHT or height % 6:
                raise OvrlError(f"{name} is {height}; give a multiple of 6, up to {MAX_HEIGHT}.")
        if not self.categories or len(set(self.categories)) < len(self.categories):
            raise OvrlError(f"categories is {self.categories}; name at least one, and each once.")

    @property
    def window_ends(self) -> range:
        """The frames of a rollout at which windows end."""
        return range(self.representation.window, self.batch.rollout + 1, WINDOW_STRIDE)

    @property
    def needs_annotations(self) -> bool:
        return self.labels == "simulator" or self.labelled.frames > 0
