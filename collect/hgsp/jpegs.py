"""Poses to JPEG files. Threads encode one batch while the next is rendered, on any device.

Pillow encodes GPU frames too: it writes the paper's 4:2:0 files, which torchvision's CUDA encoder does not, and it
leaves the GPU to the renderer. Shapes: N frames, H x W pixels, P probed pixels.
"""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from ovrl.sim.backend import Backend, Camera

BATCH_PIXELS = 1 << 23
CHUNKS_PER_BATCH = 8
BLANK_SHARE = 0.95
BLANK_TOLERANCE = 2
PROBES_PER_SIDE = 24


def render_jpegs(
    backend: Backend, scene: Path, eyes_N3: NDArray, yaws_N: NDArray, camera: Camera, quality: int, threads: Executor
) -> Iterator[tuple[bytes, bool]]:
    """Each pose's file, and whether the frame is blank. At most two batches are in memory."""
    batch = max(BATCH_PIXELS // (camera.width * camera.height), 1)
    encoding: Iterator[tuple[bytes, bool]] = iter(())
    for start in range(0, len(yaws_N), batch):
        eyes, yaws = eyes_N3[start : start + batch], yaws_N[start : start + batch]
        rgb_NHWC = _on_host(backend.render([scene] * len(yaws), eyes, yaws, None, camera).rgb)
        chunks = threads.map(partial(encode, quality=quality), np.array_split(rgb_NHWC, CHUNKS_PER_BATCH))
        encoded, encoding = encoding, zip(chain.from_iterable(chunks), are_blank(rgb_NHWC), strict=True)
        yield from encoded
    yield from encoding


def encode(rgb_NHWC: NDArray[np.uint8], quality: int) -> list[bytes]:
    jpegs = []
    with tempfile.TemporaryFile(buffering=0) as file:  # Pillow holds the GIL while it encodes into a BytesIO
        for rgb_HWC in rgb_NHWC:
            Image.fromarray(rgb_HWC).save(file, "JPEG", quality=quality)
            size = file.tell()
            jpegs.append(os.pread(file.fileno(), size, 0))
            file.seek(0)
    return jpegs


def are_blank(rgb_NHWC: NDArray[np.uint8]) -> list[bool]:
    """Nearly all one colour: black where the camera faces a hole, or whatever a surface without texture has."""
    stride = max(rgb_NHWC.shape[1] // PROBES_PER_SIDE, 1)
    probes_NCP = rgb_NHWC[:, ::stride, ::stride].reshape(len(rgb_NHWC), -1, 3).swapaxes(1, 2).astype(np.int16, "C")
    medians_NC1 = np.sort(probes_NCP)[..., probes_NCP.shape[2] // 2, None]
    return ((np.abs(probes_NCP - medians_NC1).max(1) <= BLANK_TOLERANCE).mean(1) >= BLANK_SHARE).tolist()


def _on_host(rgb_NHWC: torch.Tensor) -> NDArray[np.uint8]:
    if not rgb_NHWC.is_cuda:
        return rgb_NHWC.numpy()
    pinned_NHWC = torch.empty(rgb_NHWC.shape, dtype=torch.uint8, pin_memory=True).copy_(rgb_NHWC, non_blocking=True)
    copied = torch.cuda.Event(blocking=True)  # an ordinary wait spins on the core that the encoder needs
    copied.record()
    copied.synchronize()
    return pinned_NHWC.numpy()
