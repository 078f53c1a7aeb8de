"""Decoding images: Basis and KTX2 to BC1 blocks, everything else to RGBA8. The bytes decide, not the mime type."""

import io
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import opengl_basisu
from PIL import Image, JpegImagePlugin, PngImagePlugin

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Texture
from ovrl.scenes.sources import MAX_TEXTURE_BYTES, MAX_TEXTURE_SIDE
from ovrl.scenes.surfaces import EncodedImage

STRIP_TEXELS = 1 << 16
MAX_THREADS = 8


@dataclass(frozen=True)
class _Header:
    width: int
    height: int
    bytes_per_texel: float
    decode: Callable[[], Texture]


def decode_textures(images: Sequence[EncodedImage]) -> list[Texture]:
    """Check every header against the limits, then decode in threads: both libraries release the GIL."""
    headers = [_read_header(image) for image in images]
    total = 0.0
    for image, header in zip(images, headers, strict=True):
        total += header.width * header.height * header.bytes_per_texel
        if total > MAX_TEXTURE_BYTES:
            limit = f"{MAX_TEXTURE_BYTES >> 30} GiB"
            raise OvrlError(f"{image.label} takes the decoded textures over the limit of {limit}; scale them down.")

    def decode(image: EncodedImage, header: _Header) -> Texture:
        with _refusing_damage(image):
            return header.decode()

    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(decode, images, headers))


@contextmanager
def _refusing_damage(image: EncodedImage) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError as error:
        formats = "JPEG, PNG, WebP, BMP, TGA, TIFF, Basis or KTX2"
        raise OvrlError(f"{image.label} is not a {formats} image; convert it or download it again.") from error
    except (opengl_basisu.UnsupportedError, Image.DecompressionBombError) as error:
        raise OvrlError(f"{image.label} is not supported ({error}); convert it to JPEG or PNG.") from error
    except (OSError, ValueError, SyntaxError, IndexError, EOFError, struct.error) as error:
        raise OvrlError(f"{image.label} is truncated or damaged ({error}); download or export it again.") from error


def _read_header(image: EncodedImage) -> _Header:
    data = bytes(image.data)
    with _refusing_damage(image):
        header = _basis_header(data) if opengl_basisu.container_of(data) else _raster_header(data)
    if max(header.width, header.height) > MAX_TEXTURE_SIDE:
        size = f"{header.width:,} x {header.height:,} px"
        raise OvrlError(f"{image.label} measures {size}, over the limit of {MAX_TEXTURE_SIDE:,}; scale it down.")
    return header


def _basis_header(data: bytes) -> _Header:
    basis = opengl_basisu.open(data)
    width, height = basis.width, basis.height
    flipped = basis.y_flipped
    if basis.container == "ktx2":
        start, length = struct.unpack_from("<II", data, 56)
        flipped = b"KTXorientation\0ru" in data[start : start + length]

    def decode() -> Texture:
        levels = []
        for level in range(min(basis.levels, max(width, height).bit_length())):
            blocks = np.asarray(basis.transcode("bc1", level).data, np.uint8)
            if blocks.shape[:2] != tuple((max(1, side >> level) + 3) // 4 for side in (height, width)):
                raise ValueError(f"mip level {level} has the wrong size")
            levels.append(blocks)
        return Texture(width, height, levels, compressed=True, flipped=flipped)

    return _Header(width, height, 2 / 3, decode)


def _raster_header(data: bytes) -> _Header:
    # Image.open refuses 16,384 px squares, and its limit is global to the process.
    picture: Image.Image
    if data.startswith(b"\xff\xd8"):
        picture = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    elif data.startswith(b"\x89PNG"):
        picture = PngImagePlugin.PngImageFile(io.BytesIO(data))
    else:
        picture = Image.open(io.BytesIO(data), formats=["WEBP", "BMP", "TIFF", "TGA"])
    width, height = picture.size

    def decode() -> Texture:
        texels_HW4 = np.empty((height, width, 4), np.uint8)
        rows = max(1, STRIP_TEXELS // width)
        # Strips stay in the CPU's cache, and spare two more copies of the whole picture.
        for top in range(0, height, rows):
            strip = picture.crop((0, top, width, min(height, top + rows)))
            if strip.mode.startswith("I;16"):
                strip = Image.fromarray((np.asarray(strip) >> 8).astype(np.uint8))
            texels_HW4[top : top + rows] = np.asarray(strip.convert("RGBA"))
        picture.close()
        return Texture(width, height, [texels_HW4])

    return _Header(width, height, 4, decode)
