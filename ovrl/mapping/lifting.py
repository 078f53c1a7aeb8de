"""From depth to points, for a level camera. A camera's own frame has x right, y up and -z ahead.

Shapes: N cameras, H x W pixels, P chosen pixels or points, Q candidates.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

NEAREST_METRES, FURTHEST_METRES = 0.5, 5.0
"""The range of the benchmark's depth camera."""


class Viewpoints(NamedTuple):
    eyes_N3: Tensor
    axes_N33: Tensor
    """Each row is one of the camera's axes."""

    @classmethod
    def of(cls, eyes_N3: NDArray[np.floating], yaws_N: NDArray[np.floating], device: torch.device) -> "Viewpoints":
        rows_N43 = np.zeros((len(yaws_N), 4, 3), np.float32)
        sin, cos = np.sin(yaws_N), np.cos(yaws_N)
        rows_N43[:, 0], rows_N43[:, 2, 1] = eyes_N3, 1
        rows_N43[:, 1, 0], rows_N43[:, 1, 2], rows_N43[:, 3, 0], rows_N43[:, 3, 2] = cos, -sin, sin, cos
        on_device = torch.from_numpy(rows_N43).to(device)
        return cls(on_device[:, 0], on_device[:, 1:])

    def to_world(self, points_NP3: Tensor) -> Tensor:
        # Not a matrix product, which a GPU may round to 10 bits.
        x_NP1, y_NP1, z_NP1 = points_NP3.split(1, 2)
        right, up, back = self.axes_N33.split(1, 1)
        return self.eyes_N3[:, None].addcmul(x_NP1, right).addcmul_(y_NP1, up).addcmul_(z_NP1, back)

    def to_camera(self, points_NP3: Tensor) -> Tensor:
        turned_back = Viewpoints(torch.zeros_like(self.eyes_N3), self.axes_N33.mT)
        return turned_back.to_world(points_NP3 - self.eyes_N3[:, None])


def focal_length(width: int, hfov: float) -> float:
    """In pixels."""
    return width / 2 / math.tan(math.radians(hfov) / 2)


def in_range(depth: Tensor) -> Tensor:
    return (depth >= NEAREST_METRES) & (depth <= FURTHEST_METRES)


def lift(depth_NHW: Tensor, hfov: float, pixels_NP: Tensor) -> tuple[Tensor, Tensor]:
    """Points [N, P, 3] in each camera's frame, and which are in range. Pixels are row-major, and N may be 1."""
    count, height, width = depth_NHW.shape
    depth_NP = depth_NHW.flatten(1).gather(1, pixels_NP.expand(count, -1))
    right_NP, up_NP = pixels_NP % width - (width - 1) / 2, (height - 1) / 2 - pixels_NP // width
    focal = focal_length(width, hfov)
    rays_NP3 = torch.stack([right_NP / focal, up_NP / focal, -torch.ones_like(up_NP)], 2)
    return rays_NP3 * depth_NP[..., None], in_range(depth_NP)


def spread_over(is_wanted_NQ: Tensor, count: int) -> Tensor:
    """[N, count] indices, evenly spread over the wanted ones and repeated if those are few. Q - 1 if there is none."""
    ranks_NQ = is_wanted_NQ.cumsum(1)
    picks_NP = torch.arange(count, device=ranks_NQ.device) * ranks_NQ[:, -1:] // count + 1
    return torch.searchsorted(ranks_NQ, picks_NP).clamp_max_(ranks_NQ.shape[1] - 1)
