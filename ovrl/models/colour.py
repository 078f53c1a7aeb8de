"""Colour jitter as torchvision defines it, for a batch in which each image may have its own draw.

B images, C channels (RGB), H and W pixels. A draw is four factors, indexed by the constants below, and their order.
"""

import torch
from torch import Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


def grey(images_BCHW: Tensor) -> Tensor:
    """Luma, as [B, 1, H, W]."""
    red, green, blue = images_BCHW.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def jitter_colours(images_BCHW: Tensor, factors_B4: Tensor, order_B4: Tensor) -> Tensor:
    """Images are floats in [0, 1]. The factors that change nothing are (1, 1, 1, 0); hue is in turns.

    `order_B4` lists the four constants in the order of their use. Both may have one row, for all the images.
    A draw that is on the CPU can be read without waiting for a GPU, so steps that it leaves idle are skipped.
    """
    may_skip = factors_B4.is_cpu and not torch.compiler.is_compiling()
    factors_B4, order_B4 = factors_B4.to(images_BCHW.dtype), order_B4.to(factors_B4.device)
    hue_is_past_B4 = (order_B4 == HUE).cumsum(1) > 0

    def per_image(values_B: Tensor) -> Tensor:
        return values_B.to(images_BCHW.device, non_blocking=True)[:, None, None, None]

    def blend(images_BCHW: Tensor, place: int, active_B: Tensor) -> Tensor:
        """Brightness, contrast and saturation all move an image away from a target: black, its mean or its grey."""
        kind_B = order_B4[:, place]
        factor_B = torch.where(active_B & (kind_B != HUE), factors_B4.gather(1, kind_B[:, None])[:, 0], 1)
        if may_skip and (factor_B == 1).all():
            return images_BCHW
        grey_B1HW = grey(images_BCHW)
        mean_B111 = grey_B1HW.mean((2, 3), keepdim=True) * per_image((1 - factor_B) * (kind_B == CONTRAST))
        rest_B1HW = torch.addcmul(mean_B111, grey_B1HW, per_image((1 - factor_B) * (kind_B == SATURATION)))
        return torch.addcmul(rest_B1HW, images_BCHW, per_image(factor_B)).clamp_(0, 1)

    # Hue is the dear step. It runs once, with each image's other steps on their own side of it.
    for place in range(3):
        images_BCHW = blend(images_BCHW, place, ~hue_is_past_B4[:, place])
    if not may_skip or factors_B4[:, HUE].any():
        images_BCHW = _shift_hue(images_BCHW, per_image(factors_B4[:, HUE]))
    for place in range(1, 4):
        images_BCHW = blend(images_BCHW, place, hue_is_past_B4[:, place])
    return images_BCHW


def _shift_hue(images_BCHW: Tensor, turns_B111: Tensor) -> Tensor:
    red, green, blue = images_BCHW.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    scaled = torch.where(
        value == red, green - blue, torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    )
    hue = (scaled / chroma.clamp_min(1e-12) / 6).add_(turns_B111)
    # A channel is at `value` within a sixth of a turn of its own hue, and falls by `chroma` over the next sixth.
    away = hue - torch.arange(3, device=hue.device, dtype=hue.dtype)[:, None, None] / 3
    fall = away.sub_(away.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return torch.addcmul(value, chroma, fall, value=-1)
