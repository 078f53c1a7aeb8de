"""A contact sheet of a dataset."""

import io
import tarfile
from collections import Counter
from itertools import islice
from pathlib import Path

from PIL import Image

from ovrl.pictures import contact_sheet
from ovrl.shards.manifest import Manifest

SHEET_NAME = "contact-sheet.jpg"
PICTURES = 48
CELL_PIXELS = 160
LONGEST_STRIDE = 23
"""Frames between two pictures of one shard: far enough to differ, near enough to read little of it."""


def dataset_sheet(folder: Path, manifest: Manifest) -> Image.Image:
    """Frames from shards that are spread evenly over the dataset."""
    picks = Counter(index * len(manifest.shards) // PICTURES for index in range(PICTURES))
    pictures, captions = [], []
    for number, count in picks.items():
        shard = manifest.shards[number]
        stride = min(max(shard.frames // count, 1), LONGEST_STRIDE)
        with tarfile.open(folder / shard.name, "r:") as tar:
            frames = (member for member in tar if member.name.endswith(".jpg"))
            for member in islice(frames, stride // 2, stride * count, stride):
                picture = Image.open(io.BytesIO(member_bytes(tar, member)))
                pictures.append(picture.resize((CELL_PIXELS, CELL_PIXELS * picture.height // picture.width)))
                captions.append(member.name.split("/")[0][:24])
    return contact_sheet(pictures, captions=captions)


def member_bytes(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    return file.read() if file else b""
