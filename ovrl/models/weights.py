"""Fitting stored weights to a backbone of another input size or channel count.

L grid cells, D features, R rows of a relative position table, A attention heads.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from timm.layers import resample_abs_pos_embed
from timm.models import adapt_input_conv
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.models.backbones import Backbone

CLS_ROWS = 3  # CLS as query, as key, and with itself


def load_weights(backbone: Backbone, weights: Mapping[str, Tensor], source: object) -> None:
    """Every key must match. Only position tables and the first convolution may differ in shape."""
    wanted = backbone.net.state_dict()
    for problem, keys in (("lacks", wanted.keys() - weights.keys()), ("has unknown", weights.keys() - wanted.keys())):
        if keys:
            raise OvrlError(
                f"{source} {problem} weights for {backbone.spec.model} ({len(keys)}, such as {min(keys)}); "
                "give a whole checkpoint in a layout listed in docs/encoders.md."
            )
    fitted = {key: _fit(key, weights[key], target, backbone) for key, target in wanted.items()}
    for key, target in wanted.items():
        if fitted[key].shape != target.shape:
            raise OvrlError(
                f"{source}: {key} has shape {tuple(weights[key].shape)}, but {backbone.spec.model} at "
                f"{backbone.spec.image_size} px needs {tuple(target.shape)}; give weights of that model."
            )
        if not fitted[key].isfinite().all():
            raise OvrlError(f"{source}: {key} is not finite; give a checkpoint from before the run diverged.")
    backbone.net.load_state_dict(fitted)


def _fit(key: str, stored: Tensor, target: Tensor, backbone: Backbone) -> Tensor:
    if stored.shape == target.shape or stored.ndim != target.ndim:
        return stored
    if key == "pos_embed" and stored.ndim == 3:
        grid = backbone.grid_size
        prefix = target.shape[1] - grid**2
        if _is_square(stored.shape[1] - prefix):
            # The authors' timm did not antialias here; today's does unless told not to.
            return resample_abs_pos_embed(stored, [grid, grid], num_prefix_tokens=prefix, antialias=False)
    if key.endswith("relative_position_bias_table") and _is_square(len(stored) - CLS_ROWS):
        return resize_relative_bias(stored, backbone.grid_size)
    if stored.ndim == 4 and stored.shape[1] == 3 and target.shape[1] == backbone.spec.in_channels:
        return adapt_input_conv(backbone.spec.in_channels, stored)
    return stored


def _is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def resize_relative_bias(table_RA: Tensor, grid: int) -> Tensor:
    """BEiT's rule: spread the stored offsets geometrically until they span the new grid, and read a cubic spline."""
    from scipy.interpolate import RectBivariateSpline

    side = math.isqrt(len(table_RA) - CLS_ROWS)
    low, high = 1.01, 1.5
    while high - low > 1e-6:
        ratio = (low + high) / 2
        offsets = np.cumsum(ratio ** np.arange(side // 2))
        low, high = (low, ratio) if offsets[-1] > grid - 1 else (ratio, high)
    knots, wanted = np.concatenate([-offsets[::-1], [0], offsets]), np.arange(1 - grid, grid)
    degree = min(3, side - 1)
    heads = [
        RectBivariateSpline(knots, knots, head, kx=degree, ky=degree)(wanted, wanted).ravel()
        for head in table_RA[:-CLS_ROWS].T.reshape(-1, side, side).double().numpy()
    ]
    return torch.cat([torch.from_numpy(np.stack(heads, 1)).to(table_RA.dtype), table_RA[-CLS_ROWS:]])
