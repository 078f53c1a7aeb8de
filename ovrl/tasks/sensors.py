"""What an agent senses: its pose since the start, and its camera.

Shapes: N agents, H x W camera pixels, S pixels of the square that a policy sees.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from ovrl.models.views import fit_square
from ovrl.sim.backend import Backend, Camera

Floats = NDArray[np.floating]


def wrap_angle(radians: Floats) -> Floats:
    return (radians + math.pi) % math.tau - math.pi


def gps_and_compass(positions_N3: Floats, yaws_N: Floats, starts_N3: Floats, start_yaws_N: Floats) -> Floats:
    """[N, 3]: metres forward and to the right of the start pose, and radians turned left since."""
    x, _, z = (positions_N3 - starts_N3).T
    sin, cos = np.sin(start_yaws_N), np.cos(start_yaws_N)
    return np.stack([-x * sin - z * cos, x * cos - z * sin, wrap_angle(yaws_N - start_yaws_N)], 1).astype(np.float32)


def square_views(
    backend: Backend,
    scenes: Sequence[Path],
    eyes_N3: Floats,
    yaws_N: Floats,
    pitches_N: Floats | None,
    camera: Camera,
    size: int,
) -> torch.Tensor:
    """uint8 [N, S, S, 3]: `fit_square` of the camera's frames, without rendering the columns that it crops."""
    resize_reach = 0 if camera.height == size else math.ceil(camera.height / size) + 1
    margin = max((camera.width - camera.height) // 2 - resize_reach - (camera.width - camera.height) % 2, 0)
    width = camera.width - 2 * margin
    hfov = math.degrees(2 * math.atan(math.tan(math.radians(camera.hfov) / 2) * width / camera.width))
    frames_NHWC = backend.render(scenes, eyes_N3, yaws_N, pitches_N, Camera(width, camera.height, hfov)).rgb
    if resize_reach and margin:
        frames_NHWC = F.pad(frames_NHWC, (0, 0, margin, margin))  # the resize's sampling grid spans the full width
    return fit_square(frames_NHWC, size)
