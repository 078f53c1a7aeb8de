"""Which seeds make up each split, and what the houses are called."""

from pathlib import Path
from typing import NamedTuple

import xxhash

GENERATOR_VERSION = 1
"""Raise it whenever a seed would give another house: the validation split changes with it."""
VALIDATION_HOUSES = 20
MOST_TRAINING_HOUSES = 90_000
"""Folders are numbered in five digits; the validation houses follow this number."""


class Entry(NamedTuple):
    split: str
    number: int
    seed: int

    @property
    def folder(self) -> Path:
        return Path(self.split, f"{self.number:05}-{house_id(self.seed)}")

    @property
    def scene(self) -> Path:
        return self.folder / f"{house_id(self.seed)}.glb"


def house_id(seed: int, rooms: int | None = None) -> str:
    """Eleven characters, as HM3D's are. Other houses get other names, so that overlaps can be told by name."""
    return xxhash.xxh64_hexdigest(f"{GENERATOR_VERSION} {seed} {rooms}".encode())[:11]


def validation_entries(count: int = VALIDATION_HOUSES) -> list[Entry]:
    return [Entry("val", MOST_TRAINING_HOUSES + index, index) for index in range(count)]


def training_entries(count: int, seed: int) -> list[Entry]:
    """Each `seed`, from 0 up, has a block of house seeds to itself, above those of the validation houses."""
    return [Entry("train", index, (seed + 1) * 100_000 + index) for index in range(count)]
