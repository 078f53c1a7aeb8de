"""Checks what callers pass to `render`, since the kernels check nothing.

Shapes: N cameras.
"""

import numbers
from functools import cache

import numpy as np
import psutil
import torch
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError

MAX_SIDE = 16_384
_MAX_MAGNITUDE = 1e9


@cache
def _parsed_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise OvrlError(f"device is {name!r}; render on 'cpu', 'cuda' or 'cuda:N'.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise OvrlError(
            f"device is {name!r}, but torch sees {torch.cuda.device_count()} GPUs; use 'cpu', or a GPU it sees."
        )
    return device


def checked_device(device: str | torch.device) -> torch.device:
    """With its index, if it is a GPU: which one is current differs from thread to thread."""
    parsed = _parsed_device(str(device))
    if parsed.type == "cuda" and parsed.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return parsed


def checked_poses(eyes: ArrayLike, yaws: ArrayLike, pitches: ArrayLike | None) -> tuple[NDArray[np.float64], ...]:
    """Eyes [N, 3], yaws [N] and pitches [N]. One bare eye is one camera, and one bare angle serves all."""
    eyes_N3 = np.atleast_2d(_finite("eyes", eyes))
    if eyes_N3.shape == (1, 0):
        eyes_N3 = eyes_N3.reshape(0, 3)
    if eyes_N3.shape[1:] != (3,):
        raise OvrlError(f"eyes has shape {np.shape(eyes)}; give [N, 3], one position for each camera.")
    angles = []
    for name, given in (("yaws", yaws), ("pitches", 0.0 if pitches is None else pitches)):
        angles_N = _finite(name, given)
        if angles_N.shape not in ((), (len(eyes_N3),)):
            raise OvrlError(f"{name} has shape {angles_N.shape} for {len(eyes_N3)} eyes; give one angle for each eye.")
        angles.append(angles_N)
    return eyes_N3, *angles


def _finite(name: str, given: ArrayLike) -> NDArray[np.float64]:
    try:
        values = np.asarray(given.detach().cpu().double() if isinstance(given, torch.Tensor) else given, np.float64)
    except (TypeError, ValueError) as error:
        raise OvrlError(f"{name} is not an array of numbers; give a NumPy array, a tensor or a list.") from error
    if not (sane := np.abs(values) <= _MAX_MAGNITUDE).all():
        where = "".join(f"[{index}]" for index in np.argwhere(~sane)[0])
        raise OvrlError(f"{name}{where} is {values[~sane][0]}; give finite numbers, at most {_MAX_MAGNITUDE:g}.")
    return values


def check_lens(width: int, height: int, hfov: float) -> None:
    for name, side in (("width", width), ("height", height)):
        if not (isinstance(side, numbers.Integral) and 1 <= side <= MAX_SIDE):
            raise OvrlError(f"{name} is {side!r}; give a whole number of pixels from 1 to {MAX_SIDE:,}.")
    if not (isinstance(hfov, numbers.Real) and 0 < hfov < 180):
        raise OvrlError(f"hfov is {hfov!r}; give degrees, above 0 and below 180.")


@cache
def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total
