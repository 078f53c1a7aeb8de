"""From camera frames to what a policy's encoder sees: fitting, augmentation and running statistics.

Shapes: N images, H x W camera pixels, S pixels of the square, C channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.models.colour import jitter_colours

RESIZE_CHUNK = 128
"""Frames resized at once: as floats, 640x480 frames take 3.7 MB each."""


def fit_square(frames_NHWC: Tensor, size: int) -> Tensor:
    """uint8 [N, S, S, 3]: resize the short side to `size` without antialiasing, as the authors did, and crop."""
    height, width = frames_NHWC.shape[1:3]
    short = min(height, width)
    if short != size:
        height, width = height * size // short, width * size // short
        chunks = frames_NHWC.permute(0, 3, 1, 2).split(RESIZE_CHUNK)
        resized = [F.interpolate(chunk.float(), (height, width), mode="bilinear").round_().byte() for chunk in chunks]
        frames_NHWC = torch.cat(resized).permute(0, 2, 3, 1)
    top, left = (height - size) // 2, (width - size) // 2
    return frames_NHWC[:, top : top + size, left : left + size]


class Jitter(NamedTuple):
    """Colour changes for each image, or with N = 1 for all of them."""

    factors_N4: Tensor
    order_N4: Tensor

    @staticmethod
    def join(jitters: Sequence["Jitter"]) -> "Jitter":
        return Jitter(*map(torch.cat, zip(*jitters, strict=True)))


@dataclass(frozen=True)
class Augmentation:
    """Colour jitter, then a random shift. Draws come from NumPy, so that every device makes the same ones."""

    jitter: float
    shift: int

    def draw_jitter(self, rng: np.random.Generator) -> Jitter:
        factors_4 = rng.uniform(-self.jitter, self.jitter, 4) + np.array([1, 1, 1, 0])
        return Jitter(torch.tensor(factors_4[None], dtype=torch.float32), torch.tensor(rng.permutation(4)[None]))

    def draw_shifts(self, rng: np.random.Generator, count: int) -> Tensor:
        return torch.from_numpy(rng.integers(-self.shift, self.shift + 1, (count, 2)))

    def __call__(self, frames_NSSC: Tensor, jitter: Jitter, shifts_N2: Tensor) -> Tensor:
        """uint8 frames to float [N, C, S, S] in [0, 1]."""
        images_NCSS = frames_NSSC.permute(0, 3, 1, 2).contiguous() / 255  # GroupNorm is slow on channels-last
        if self.jitter:
            images_NCSS = jitter_colours(images_NCSS, *jitter)
        return shift_images(images_NCSS, shifts_N2.to(images_NCSS.device)) if self.shift else images_NCSS


def shift_images(images_NCSS: Tensor, shifts_N2: Tensor) -> Tensor:
    """Crop each image at its own (row, column) offset, repeating the edge pixels."""
    count, channels, size, _ = images_NCSS.shape
    rows_NS, columns_NS = (torch.arange(size, device=shifts_N2.device) + shifts_N2.T[..., None]).clamp(0, size - 1)
    sources = (rows_NS[:, :, None] * size + columns_NS[:, None, :]).view(count, 1, -1).expand(-1, channels, -1)
    return images_NCSS.flatten(2).gather(2, sources).view(count, channels, size, size)


class RunningNormaliser(nn.Module):
    """Standardises channels by the observations so far. The statistics move only in `refresh`, between updates."""

    MIN_VARIANCE = 0.01
    PIXEL_STRIDE = 4
    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.full((3,), 0.5))
        self.register_buffer("variance", torch.full((3,), 0.0625))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self._pending: list[Tensor] = []  # not a buffer, which data parallelism would overwrite with rank 0's

    def forward(self, images_NCSS: Tensor) -> Tensor:
        return (images_NCSS - self.mean[:, None, None]) * self.variance.clamp(self.MIN_VARIANCE).rsqrt()[:, None, None]

    def observe(self, frames_NSSC: Tensor) -> None:
        pixels_NSSC = frames_NSSC[:, :: self.PIXEL_STRIDE, :: self.PIXEL_STRIDE] / 255
        powers = torch.ones_like(pixels_NSSC[:, :1, :1]), pixels_NSSC, pixels_NSSC.square()
        self._pending.append(torch.stack([power.mean((1, 2)).sum(0) for power in powers]).double())

    def refresh(self, sum_over_ranks: Callable[[Tensor], Tensor]) -> None:
        counts_3, sums_3, squares_3 = sum_over_ranks(torch.stack(self._pending).sum(0))
        total = self.count + counts_3[0]
        mean_3 = (self.count * self.mean + sums_3) / total
        self.variance.copy_((self.count * (self.variance + self.mean**2) + squares_3) / total - mean_3**2)
        self.mean.copy_(mean_3)
        self.count.copy_(total)
        self._pending.clear()
