"""Settings that trainers share. This module loads no torch."""

from dataclasses import dataclass
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, operational, require_at_least, require_at_most


@dataclass(kw_only=True)
class DeviceConfig(StageConfig):
    device: Literal["auto", "cpu", "cuda"] = operational("auto")
    """By default CUDA where there is one."""
    devices: int | None = operational(None)
    """Processes to start. By default one for each GPU. Under torchrun or srun, they decide."""


@dataclass(kw_only=True)
class TrainerConfig(DeviceConfig):
    precision: Literal["auto", "bf16", "fp32"] = operational("auto")
    """Of the encoders' matrix products. auto is bf16 where the hardware has it."""
    compile: bool | None = operational(None)
    """Use torch.compile on the encoders. By default on a GPU only."""
    checkpoint_minutes: float = operational(10.0)
    """Between checkpoints. One is also written on SIGTERM and Ctrl-C."""
    wandb: str | None = operational(None)
    """Log to this Weights & Biases project."""


@dataclass(kw_only=True)
class BatchConfig:
    """The size of an update. It is the same on any number of devices."""

    environments: int = 320
    """Environments over all devices."""
    rollout: int = 64
    """Steps that each takes between updates."""
    minibatches: int = 2
    """Optimiser steps in a pass over the rollout; each takes whole environments."""
    frames_at_once: int = operational(512)
    """A mini-batch is accumulated in parts of about this many frames. Lower it if memory runs out."""
    scene_steps: int = 50_000
    """Steps that an environment stays in one scene."""

    def __post_init__(self) -> None:
        require_at_least(self, minibatches=1, environments=self.minibatches, rollout=1, frames_at_once=1, scene_steps=0)
        require_at_most(self, environments=65_536, rollout=65_536)

    def check_devices(self, devices: int) -> None:
        if self.environments // devices < self.minibatches:
            raise OvrlError(f"{self.environments} environments are too few for {devices} devices; use fewer devices.")


@dataclass(kw_only=True)
class OptimiserConfig:
    """AdamW."""

    lr: float = 2.5e-4
    """The learning rate of all but the encoder's backbone."""
    encoder_lr: float = 1.5e-6
    """The learning rate of a pretrained backbone; 0 freezes it."""
    scratch_lr: float = 2.5e-4
    """The learning rate of a backbone with random weights."""
    linear_decay: bool = False
    """Lower every rate to 0 over the run."""
    weight_decay: float = 1e-6
    """On every parameter."""
    max_grad_norm: float = 0.2
    """Gradients are clipped to this length."""

    def __post_init__(self) -> None:
        require_at_least(self, lr=0, encoder_lr=0, scratch_lr=0, weight_decay=0, max_grad_norm=1e-6)


@dataclass(kw_only=True)
class PPOConfig:
    """Proximal policy optimisation."""

    epochs: int = 2
    """Passes over each rollout."""
    clip: float = 0.2
    """For the probability ratio and for the value."""
    value_weight: float = 0.5
    """Of the value loss."""
    entropy_weight: float = 0.01
    """Of the entropy bonus."""
    discount: float = 0.99
    """Of later rewards, per step."""
    gae_lambda: float = 0.95
    """Of generalised advantage estimation."""
    normalise_advantages: bool = False
    """Standardise them over each device's rollout."""

    def __post_init__(self) -> None:
        require_at_least(self, epochs=1, clip=1e-6, value_weight=0, entropy_weight=0, discount=0, gae_lambda=0)


@dataclass(kw_only=True)
class DDPPOConfig(PPOConfig):
    """Proximal policy optimisation, on devices that do not wait for the slowest."""

    straggler_share: float = 0.6
    """Once this share of devices has finished a rollout, the rest stop theirs if a quarter is done. 1 waits for all."""
