"""ECL's two encoders: one vector for a frame, and one for a cloud.

Shapes: N frames or clouds, H x W pixels, K points, C channels, D features.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ovrl.mapping.voxels import EXTRA_CHANNELS
from ovrl.models.backbones import Backbone
from ovrl.models.description import Preprocessing
from ovrl.models.stored import ModelFormat
from ovrl.training.devices import autocast

POINTS = ModelFormat("point encoder", "points.safetensors", "`make pretrain METHOD=ecl`")


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with ReLUs between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


class _Encoder(nn.Module):
    precision = torch.float32
    at_once = 1 << 30
    """A larger batch is encoded in parts, each computed again for its gradient. The result is the same."""

    def _in_parts(self, encode: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        def fast(part: Tensor) -> Tensor:
            with autocast(part.device, self.precision):
                return encode(part).float()

        if len(inputs) <= self.at_once:
            return fast(inputs)
        return torch.cat([checkpoint(fast, part, use_reentrant=False) for part in inputs.split(self.at_once)])


def configure(model: nn.Module, precision: torch.dtype, at_once: int = _Encoder.at_once) -> None:
    """Set how every frame and point encoder in `model` computes."""
    for encoder in model.modules():
        if isinstance(encoder, _Encoder):
            encoder.precision, encoder.at_once = precision, at_once


class FrameEncoder(_Encoder):
    """uint8 [N, H, W, 3] to the mean of the backbone's grid."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.backbone, self.width = backbone, backbone.width
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std)[:, None, None])

    def forward(self, frames_NHWC: Tensor) -> Tensor:
        return self._in_parts(self._encode, frames_NHWC)

    def _encode(self, frames_NHWC: Tensor) -> Tensor:
        images_NCHW = (frames_NHWC.permute(0, 3, 1, 2).contiguous() - self.mean) / self.std
        return self.backbone(images_NCHW).grid_BLD.mean(1)


class PointEncoder(_Encoder):
    """PointNet without its alignment networks, over `VoxelMap.cloud`."""

    def __init__(self, categories: Sequence[str], width: int) -> None:
        super().__init__()
        self.categories, self.width = list(categories), width
        self.layers = mlp(len(categories) + 1 + EXTRA_CHANNELS, 64, 128, width)

    def forward(self, clouds_NKC: Tensor) -> Tensor:
        return self._in_parts(lambda part_NKC: self.layers(part_NKC).max(1).values, clouds_NKC)


def save_point_encoder(path: Path, encoder: PointEncoder) -> None:
    POINTS.save(path, encoder, {"categories": encoder.categories, "width": encoder.width})


def load_point_encoder(source: Path) -> PointEncoder:
    return POINTS.load(source, lambda stored: PointEncoder(stored["categories"], stored["width"]))[0]
