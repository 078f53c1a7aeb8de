"""The shape of a Mask R-CNN. This module loads no torch."""

from dataclasses import dataclass

from ovrl.errors import OvrlError
from ovrl.runs.config import require_at_least

NORM_GROUPS = 8


@dataclass(kw_only=True)
class DetectorConfig:
    """Mask R-CNN."""

    short_side: int = 256
    """Frames are resized to this many pixels."""
    width: int = 256
    """Channels of the feature pyramid and the heads."""
    head_layers: int = 4
    """Convolutions in the box head, and in the mask head."""
    hidden_size: int = 1024
    """Of the box head's linear layer."""
    anchor_scale: int = 8
    """An anchor's side, in cells of its level."""
    proposals: int = 1000
    """Regions proposed for a frame."""
    regions: int = 512
    """Of those, how many a training frame is judged on. A quarter at most are objects."""
    mask_size: int = 28
    """The side of a predicted mask."""

    def __post_init__(self) -> None:
        require_at_least(self, short_side=32, width=NORM_GROUPS, head_layers=1, hidden_size=1, anchor_scale=1)
        require_at_least(self, proposals=1, regions=4, mask_size=4)
        if self.width % NORM_GROUPS:
            raise OvrlError(f"detector.width is {self.width}; give a multiple of {NORM_GROUPS}.")
