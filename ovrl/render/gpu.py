"""Launches the Triton kernel: once for all cameras and scenes, without waiting for it.

Shapes: N cameras.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from ovrl.render.scene import Scene, addresses
from ovrl.render.toolchain import check_triton
from ovrl.sim.backend import Frames

LAUNCH_OPTIONS = {"num_warps": 1, "enable_fp_fusion": True}


def launch(scenes: list[Scene], cameras_N12: NDArray[np.float32], step: float, frames: Frames) -> None:
    """Fill the frames. `step` is a pixel's width at a depth of 1. CPU tensors need TRITON_INTERPRET=1."""
    check_triton()
    from ovrl.render.gpu_kernel import TILE_HEIGHT, TILE_WIDTH, render_tile

    (count, height, width, _), device = frames.rgb.shape, frames.rgb.device
    with_depth, with_ids = frames.depth is not None, frames.semantic is not None
    host_arrays = addresses(scenes, device, with_ids), cameras_N12.view(np.int32)
    inputs = [torch.from_numpy(array).to(device, non_blocking=True) for array in host_arrays]
    outputs = frames.rgb, frames.depth, frames.semantic
    tiles = count * -(-width // TILE_WIDTH.value) * -(-height // TILE_HEIGHT.value)
    with torch.cuda.device_of(frames.rgb):
        render_tile[(tiles,)](*inputs, width, height, step, *outputs, with_depth, with_ids, **LAUNCH_OPTIONS)
