"""Decoding a dataset's images to uint8 RGB tensors [3, H, W]."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.shards.index import ImageSet

LARGEST_DEVICE_JPEG = 1 << 19  # so that a few hundred, decoded, take little of a GPU's memory


def decode_image(images: ImageSet, index: int) -> Tensor:
    """Any format and mode that Pillow reads, turned upright by its EXIF tag. Alpha is dropped."""
    data = images.read(index)
    try:
        image: Image.Image = Image.open(io.BytesIO(data))
        if "exif" in image.info:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # Pillow would clip it to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        pixels_HWC = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else str(error).rstrip(".")
        raise OvrlError(f"{images.name(index)} cannot be decoded ({cause}); replace it with a whole image.") from error
    return torch.from_numpy(pixels_HWC).permute(2, 0, 1)


def is_plain_jpeg(data: bytes) -> bool:
    """Whether a GPU may decode it: nvJPEG ignores EXIF tags, and does not notice a missing end."""
    is_whole = data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")
    return is_whole and len(data) <= LARGEST_DEVICE_JPEG and b"Exif\0\0" not in data[:4096]


def decode_jpegs(jpegs: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """In one call, on `device`. A RuntimeError does not say which image it is about; `decode_image` does."""
    from torchvision.io import ImageReadMode, decode_jpeg

    warnings.filterwarnings("ignore", "The image decoding and encoding capabilities", DeprecationWarning)
    return decode_jpeg(list(jpegs), ImageReadMode.RGB, device)
