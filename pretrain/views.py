"""The augmented views that a method takes of each image, made on the device that holds the images.

B images, C channels, S pixels of a view.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovrl.models.colour import grey, jitter_colours

from .crops import BOX_DRAWS, choose_boxes, crop_each, crop_together, to_bytes
from .draws import Draws

MOST_PIXELS_TOGETHER = 1 << 19  # of one image; a chunk of them is held as floats
UNCHANGED = np.array([1.0, 1.0, 1.0, 0.0])


@dataclass(frozen=True)
class View:
    """A random resized crop and a flip; then, each with its own probability, jitter, grey, blur and solarising."""

    size: int
    area: tuple[float, float]
    jitter: float = 0.0
    jitter_ranges: tuple[float, float, float, float] = (0.4, 0.4, 0.4, 0.0)
    """How far brightness, contrast, saturation and hue may move."""
    grey: float = 0.0
    blur: float = 0.0
    blur_sigmas: tuple[float, float] = (0.1, 2.0)
    solarise: float = 0.0


def crop_views(images: Sequence[Tensor], views: Mapping[str, View], draws: Draws, together: bool) -> dict[str, Tensor]:
    """uint8 [B, C, S, S] for each view. `together` suits a GPU, and holds for small images of one size."""
    sides_B2 = np.array([image.shape[1:] for image in images])
    together = together and (sides_B2 == sides_B2[0]).all() and sides_B2[0].prod() <= MOST_PIXELS_TOGETHER
    stacked_BCHW = torch.stack(list(images)).float() if together else None
    crops = {}
    for name, view in views.items():
        boxes_B4 = choose_boxes(sides_B2, view.area, draws.uniform(f"{name} box", BOX_DRAWS))
        flips_B = draws.uniform(f"{name} flip", 1)[:, 0] < 0.5
        if stacked_BCHW is None:
            crops[name] = crop_each(images, boxes_B4, flips_B, view.size)
        else:
            crops[name] = crop_together(stacked_BCHW, boxes_B4, flips_B, view.size)
    return crops


def recolour(crops_BCSS: Tensor, name: str, view: View, draws: Draws) -> Tensor:
    """The view's steps after the crop, from uint8 to uint8."""
    chances = (view.jitter, view.grey, view.blur, view.solarise)
    if not any(chances):
        return crops_BCSS
    is_chosen = draws.uniform(f"{name} chances", 4) < chances
    jittered, greyed, blurred, solarised = (torch.from_numpy(np.flatnonzero(column)) for column in is_chosen.T)
    factors_B4 = torch.from_numpy(UNCHANGED + (2 * draws.uniform(f"{name} factors", 4) - 1) * view.jitter_ranges)
    order_B4 = torch.from_numpy(draws.uniform(f"{name} order", 4).argsort(1))
    low, high = view.blur_sigmas
    sigmas_B = torch.from_numpy(low + (high - low) * draws.uniform(f"{name} sigma", 1)[:, 0])

    images_BCSS = crops_BCSS.to(torch.float32, memory_format=torch.contiguous_format).div_(255)
    if len(jittered):
        images_BCSS[jittered] = jitter_colours(images_BCSS[jittered], factors_B4[jittered], order_B4[jittered])
    if len(greyed):
        images_BCSS[greyed] = grey(images_BCSS[greyed])
    if len(blurred):
        images_BCSS[blurred] = blur(images_BCSS[blurred], sigmas_B[blurred])
    if len(solarised):
        images_BCSS[solarised] = 0.5 - (images_BCSS[solarised] - 0.5).abs()
    return to_bytes(images_BCSS.mul_(255))


def blur(images_BCSS: Tensor, sigmas_B: Tensor) -> Tensor:
    """A Gaussian for each image, cut at the edges. As products, since cuDNN would tune itself for each count."""
    pixels_S = torch.arange(images_BCSS.shape[2]).to(images_BCSS)
    away_B1SS = (pixels_S[:, None] - pixels_S) / sigmas_B.to(images_BCSS)[:, None, None, None]
    filters_B1SS = (-0.5 * away_B1SS.square()).clamp_min_(-30).softmax(3)  # the floor keeps denormals out
    return filters_B1SS @ images_BCSS @ filters_B1SS.mT
