"""Runs the CPU kernel on as many threads as torch may use.

The threads are Python's and the kernel drops the GIL: OpenMP would abort in a forked worker.
Shapes: N cameras.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from ovrl.render.cpu_kernel import render_tiles
from ovrl.render.scene import Scene, addresses
from ovrl.sim.backend import Frames

_PIXELS_WORTH_A_THREAD = 8192


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ovrl-render")


def launch(scenes: list[Scene], cameras_N12: NDArray[np.float32], step: float, frames: Frames) -> None:
    """Fill the frames. `step` is a pixel's width at a depth of 1."""
    count, height, width, _ = frames.rgb.shape
    addresses_N2 = addresses(scenes, frames.rgb.device, frames.semantic is not None)
    tickets = np.zeros(1, np.int64)
    inputs = addresses_N2.ctypes.data, cameras_N12.ctypes.data, count, width, height, step, tickets.ctypes.data
    outputs = [0 if each is None else each.data_ptr() for each in (frames.rgb, frames.depth, frames.semantic)]
    # Helpers hold what the addresses point to, in case Ctrl-C takes the caller away.
    memory = scenes, addresses_N2, cameras_N12, frames, tickets

    def work(memory: object) -> None:
        render_tiles(*inputs, *outputs)

    threads = min(torch.get_num_threads(), count * height * width // _PIXELS_WORTH_A_THREAD)
    helpers = [_helpers(os.getpid()).submit(work, memory) for _ in range(threads - 1)]
    work(memory)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
