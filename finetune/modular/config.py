"""The settings of `ovrl finetune --task objectnav_modular`. The defaults are those of ECL's paper and code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.names import check_model
from ovrl.runs.config import require_at_least
from ovrl.training.settings import BatchConfig, PPOConfig, TrainerConfig

LOCAL_CELLS = 480
"""The side of the local map: 24 m."""


@dataclass(kw_only=True)
class ModularAgentConfig:
    """What the agent senses, and the size of its two policies."""

    directions: Literal[4, 8] = 8
    """Exploration goals: the local map's corners, or those and the middles of its edges."""
    decision_steps: int = 20
    """Steps between the policies' choices."""
    camera_height: int = 480
    """Pixels of the 4:3 camera."""
    map_pixels: int = 480
    """The side to which the exploration policy's maps are pooled."""
    map_channels: int = 32
    """Of its first convolution."""
    window: int = 8
    """A cloud holds this many frames and one more."""
    points_per_frame: int = 1024
    """Of each frame's objects, that go into the 3D map."""
    points: int = 4096
    """In a cloud."""
    cloud_size: int = 1024
    """A new point encoder's features. A pretrained one brings its own."""
    hidden_size: int = 256
    """Of each policy's GRU."""

    def __post_init__(self) -> None:
        require_at_least(self, decision_steps=1, camera_height=32, map_pixels=16, map_channels=1, window=0)
        require_at_least(self, points_per_frame=1, points=1, cloud_size=1, hidden_size=1)
        if LOCAL_CELLS % self.map_pixels:
            raise OvrlError(f"agent.map_pixels is {self.map_pixels}; give a divisor of {LOCAL_CELLS}.")


@dataclass(kw_only=True)
class ModularRewardConfig:
    """Both policies get the same."""

    success: float = 2.5
    """For finding the object."""
    slack: float = 1e-4
    """The cost of a step."""
    area: float = 0.02
    """For each newly mapped square metre."""


@dataclass(kw_only=True)
class ModularConfig(TrainerConfig):
    task: Literal["objectnav_modular"] = "objectnav_modular"
    """ObjectNav by mapping and planning."""
    encoder: str | None = None
    """A pretrain folder, a weights file, timm:NAME, hf:OWNER/NAME or scratch. By default the latest from ECL."""
    model: str | None = None
    """The backbone: the one to build if the encoder is scratch, else the one whose latest encoder to take."""
    pretrained_points: bool = True
    """Start from ECL's point encoder too, if it has the task's categories. The paper does not across datasets."""
    labels: str | None = None
    """The source of class scores: a detector's folder or file, or simulator. By default the latest detector."""
    scenes: Path | None = None
    """Your own scenes; episodes are generated for them unless --episodes is given."""
    episodes: Path | None = None
    """The ObjectNav training split, or a folder made by `ovrl episodes`."""
    val_episodes: Path | None = None
    """The split that `ovrl evaluate` will take. By default the one that goes with the training split."""
    steps: int = 10_000_000
    """Environment steps in all."""
    lr: float = 2.5e-5
    """Adam's."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this length."""
    agent: ModularAgentConfig = field(default_factory=ModularAgentConfig)
    batch: BatchConfig = field(default_factory=lambda: BatchConfig(environments=20, rollout=25, frames_at_once=128))
    ppo: PPOConfig = field(
        default_factory=lambda: PPOConfig(epochs=4, entropy_weight=0.001, gae_lambda=1.0, normalise_advantages=True)
    )
    reward: ModularRewardConfig = field(default_factory=ModularRewardConfig)

    def __post_init__(self) -> None:
        if self.model is not None:
            check_model(self.model)
        require_at_least(self, seed=0, steps=1, lr=0, max_grad_norm=1e-6, checkpoint_minutes=0)
