"""Launches the Triton kernel: once for all cameras and scenes, without waiting for it.

Shapes: N cameras, H x W pixels.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from ovrl.render.scene import Scene
from ovrl.render.toolchain import check_triton


def launch(
    scenes: list[Scene],
    cameras_N12: NDArray[np.float32],
    step: float,
    rgb_NHW3: torch.Tensor,
    depth_NHW: torch.Tensor | None,
) -> None:
    """Fill the frames. `step` is a pixel's width at a depth of 1. CPU tensors need TRITON_INTERPRET=1."""
    check_triton()
    from ovrl.render.gpu_kernel import TILE_HEIGHT, TILE_WIDTH, render_tile

    count, height, width, _ = rgb_NHW3.shape
    device = rgb_NHW3.device
    addresses = {scene: scene.address(device) for scene in set(scenes)}
    host_arrays = np.array([addresses[scene] for scene in scenes], np.int64), cameras_N12.view(np.int32)
    inputs = [torch.from_numpy(array).to(device, non_blocking=True) for array in host_arrays]
    tiles = count * -(-width // TILE_WIDTH.value) * -(-height // TILE_HEIGHT.value)
    with torch.cuda.device_of(rgb_NHW3):
        render_tile[(tiles,)](*inputs, width, height, step, rgb_NHW3, depth_NHW, depth_NHW is not None, num_warps=1)
