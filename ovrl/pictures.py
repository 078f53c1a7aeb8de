"""Contact sheets and videos. Pictures are uint8 [H, W, 3]."""

import math
import subprocess
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw

from ovrl.files import atomic_path, write_bytes
from ovrl.scenes.categories import CATEGORIES

GAP = 2
PALETTE = ("#f97316", "#a855f7", "#22c55e", "#06b6d4", "#ec4899", "#eab308", "#84cc16", "#f43f5e", "#14b8a6")


def contact_sheet(
    pictures: Iterable[ArrayLike | Image.Image], columns: int = 8, captions: Sequence[str] | None = None
) -> Image.Image:
    """Lay pictures out in rows, each in a cell that fits the largest."""
    images = [each if isinstance(each, Image.Image) else Image.fromarray(np.asarray(each)) for each in pictures]
    width, height = (max(sizes) + GAP for sizes in zip(*(image.size for image in images), strict=True))
    columns = min(columns, len(images))
    sheet = Image.new("RGB", (columns * width - GAP, math.ceil(len(images) / columns) * height - GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for index, image in enumerate(images):
        left, top = index % columns * width, index // columns * height
        sheet.paste(image, (left, top))
        if captions:
            draw.text((left + 3, top + 2), captions[index], fill="white", stroke_width=1, stroke_fill="black")
    return sheet


def class_colour(name: str) -> tuple[int, int, int]:
    """The same for a category in every picture."""
    number = CATEGORIES.get(name, zlib.crc32(name.encode()))
    return ImageColor.getrgb(PALETTE[number % len(PALETTE)])[:3]


def draw_objects(
    rgb_HWC: NDArray[np.uint8], objects: Iterable[tuple[str, Sequence[float], ArrayLike]], height: int
) -> Image.Image:
    """A frame, scaled to `height`, under each object's caption, box and mask. A caption starts with the category."""
    scale = height / len(rgb_HWC)
    picture = Image.fromarray(rgb_HWC).resize((round(rgb_HWC.shape[1] * scale), height))
    draw = ImageDraw.Draw(picture)
    for caption, box, mask_HW in objects:
        colour, corners = class_colour(caption.split(":")[0]), [side * scale for side in box]
        picture.paste(colour, mask=Image.fromarray(np.asarray(mask_HW, np.uint8) * 110).resize(picture.size))
        draw.rectangle(corners, outline=colour)
        draw.text((corners[0] + 2, corners[1] + 1), caption, fill="white", stroke_width=1, stroke_fill="black")
    return picture


def save_picture(path: Path, picture: Image.Image) -> None:
    with atomic_path(path) as partial:
        picture.save(partial, Image.registered_extensions()[path.suffix], quality=88)


def save_video(path: Path, pictures: Iterable[Image.Image], fps: int = 8) -> None:
    """An H.264 .mp4, which browsers play. ffmpeg writes to a pipe, so that a full disk is our own OSError."""
    frames = list(pictures)
    command = (
        f"-v error -f rawvideo -pix_fmt rgb24 -s {frames[0].width}x{frames[0].height} -r {fps} -i - "
        "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -c:v libx264 -preset veryfast -crf 25 "
        "-movflags frag_keyframe+delay_moov -f mp4 -"
    )
    raw = b"".join(frame.tobytes() for frame in frames)
    ffmpeg = [imageio_ffmpeg.get_ffmpeg_exe(), *command.split()]
    write_bytes(path, subprocess.run(ffmpeg, input=raw, stdout=subprocess.PIPE, check=True).stdout)
