"""A navigation agent's settings. This module loads no torch, so that bad settings fail at once."""

from dataclasses import dataclass
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.names import MAX_IMAGE_SIZE
from ovrl.runs.config import require_at_least


@dataclass(kw_only=True)
class AgentConfig:
    """The agent. The defaults are the paper's for ImageNav."""

    image_size: int = 128
    """Pixels a side of the square that the encoder sees."""
    camera_height: int = 128
    """Pixel rows of the camera. Its aspect and field of view are the task's."""
    average_pool: bool = False
    """Halve the image by 2x2 averaging before the encoder, as earlier agents did."""
    readout: Literal["compression", "cls", "average"] = "compression"
    """How the encoder's grid becomes a vector."""
    compression_size: int = 2048
    """About this many features leave the compression layer."""
    visual_size: int = 512
    """Features for each image that enter the LSTM."""
    hidden_size: int = 512
    """The LSTM's width."""
    layers: int = 2
    """The LSTM's depth."""
    early_fusion: bool = False
    """ImageNav: one encoder sees the observation and the goal together. Not in the paper."""
    jitter: float = 0.3
    """The strength of colour jitter; 0 turns it off."""
    shift: int = 4
    """The largest random shift in pixels; 0 turns it off."""
    blank: Literal["nothing", "goals", "frames"] = "nothing"
    """Show black images in place of these: a control for whether the agent uses what it sees."""

    def __post_init__(self) -> None:
        require_at_least(self, image_size=16, camera_height=16, shift=0, jitter=0)
        require_at_least(self, compression_size=1, visual_size=1, hidden_size=1, layers=1)
        if max(self.image_size, self.camera_height) > MAX_IMAGE_SIZE:
            raise OvrlError(f"agent.image_size and agent.camera_height may be at most {MAX_IMAGE_SIZE}; lower them.")
        if self.jitter > 0.5:
            raise OvrlError(f"agent.jitter is {self.jitter}, but hue can turn by at most 0.5; lower it.")

    @property
    def encoder_size(self) -> int:
        return self.image_size // 2 if self.average_pool else self.image_size
