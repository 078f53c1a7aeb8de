"""Random resized crops, with torchvision's distribution and Pillow's antialiased bicubic filter.

B images, C channels, H and W pixels of a source, S pixels of a crop, T tries. A box is (top, left, height, width).
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

TRIES = 10
BOX_DRAWS = 2 * TRIES + 2
WIDEST = 4 / 3


def choose_boxes(sides_B2: np.ndarray, area: tuple[float, float], uniform: np.ndarray) -> np.ndarray:
    """The first of ten tries that fits in its image, else the central box of the nearest allowed aspect."""
    area_BT = sides_B2.prod(1, keepdims=True) * (area[0] + (area[1] - area[0]) * uniform[:, :TRIES])
    aspect_BT = WIDEST ** (2 * uniform[:, TRIES : 2 * TRIES] - 1)
    tries_BT2 = np.sqrt(np.stack([area_BT / aspect_BT, area_BT * aspect_BT], 2)).round()
    fits_BT = ((tries_BT2 > 0) & (tries_BT2 <= sides_B2[:, None])).all(2)
    found_B1 = fits_BT.any(1, keepdims=True)
    central_B2 = np.minimum(sides_B2, (sides_B2[:, ::-1] * WIDEST).round())
    size_B2 = np.where(found_B1, tries_BT2[np.arange(len(sides_B2)), fits_BT.argmax(1)], central_B2)
    room_B2 = sides_B2 - size_B2
    corner_B2 = np.where(found_B1, uniform[:, -2:] * (room_B2 + 1), room_B2 / 2)
    return np.concatenate([corner_B2, size_B2], 1).astype(np.int64)


def crop_each(images: Sequence[Tensor], boxes_B4: np.ndarray, flips_B: np.ndarray, size: int) -> Tensor:
    """uint8 [B, C, S, S] from images of any sizes. On a CPU, torch has a vectorised uint8 kernel for this."""
    crops = []
    for image_CHW, (top, left, height, width), flip in zip(images, boxes_B4.tolist(), flips_B.tolist(), strict=True):
        box_1CHW = image_CHW[None, :, top : top + height, left : left + width]
        crop_1CSS = F.interpolate(
            box_1CHW if box_1CHW.is_cpu else box_1CHW.float(), size, mode="bicubic", antialias=True
        )
        crops.append(crop_1CSS.flip(3) if flip else crop_1CSS)
    crops_BCSS = torch.cat(crops)
    return crops_BCSS if crops_BCSS.dtype == torch.uint8 else to_bytes(crops_BCSS)


def crop_together(images_BCHW: Tensor, boxes_B4: np.ndarray, flips_B: np.ndarray, size: int) -> Tensor:
    """The same for float images of one size, as two matrix products: a GPU needs a few launches for the batch."""
    top_B, left_B, height_B, width_B = torch.from_numpy(boxes_B4).to(images_BCHW).unbind(1)
    rows_BSH = _filters(top_B, height_B, images_BCHW.shape[2], size)
    columns_BSW = _filters(left_B, width_B, images_BCHW.shape[3], size)
    flips_B11 = torch.from_numpy(flips_B).to(images_BCHW.device)[:, None, None]
    columns_BSW = torch.where(flips_B11, columns_BSW.flip(1), columns_BSW)
    # Pillow too filters the columns first, and clamps between the passes.
    narrow_BCHS = (images_BCHW.flatten(1, 2) @ columns_BSW.mT).clamp_(0, 255).unflatten(1, images_BCHW.shape[1:3])
    return to_bytes(rows_BSH[:, None] @ narrow_BCHS)


def _filters(start_B: Tensor, length_B: Tensor, source: int, size: int) -> Tensor:
    """[B, S, source]: each output pixel's weights over one axis of the image, zero outside the box."""
    scale_B11 = (length_B / size)[:, None, None]
    inside_B1W = torch.arange(source, device=start_B.device) + 0.5 - start_B[:, None, None]
    centres_BS1 = (torch.arange(size, device=start_B.device)[:, None] + 0.5) * scale_B11
    away = (inside_B1W - centres_BS1).abs_().div_(scale_B11.clamp_min(1)).clamp_max_(2)
    # Keys' cubic with a = -0.5.
    weights = torch.where(away < 1, (1.5 * away - 2.5) * away.square() + 1, (0.5 - 0.5 * away) * (away - 2).square())
    weights *= (inside_B1W > 0) & (inside_B1W < length_B[:, None, None])
    return weights.div_(weights.sum(2, keepdim=True))


def to_bytes(levels: Tensor) -> Tensor:
    return levels.round_().clamp_(0, 255).to(torch.uint8)
