"""Procedural textures. Grey ones tile and are tinted by vertex colours; pictures bring their own colours.

A name is a subject, followed by "/" and a number where a house has several pictures of that subject.
"""

from collections.abc import Callable
from random import Random

import numpy as np
from PIL import Image

from .pictures import PICTURES
from .space import Floats

SIZE, FLOOR_SIZE = 128, 256


def paint_texture(name: str, seed: int) -> Image.Image:
    rng, subject = Random(f"{name} {seed}"), name.partition("/")[0]
    if subject in PICTURES:
        return PICTURES[subject](rng)
    grey = PATTERNS[subject](np.random.RandomState(rng.getrandbits(32)))
    return Image.fromarray(np.round(np.clip(grey, 0, 1) * 255).astype(np.uint8)).convert("RGB")


def _noise(rng: np.random.RandomState, rows: int, columns: int, size: int = SIZE) -> Floats:
    """Smooth noise from -1 to 1 that tiles, with so many bumps down and across."""
    values = rng.uniform(-1, 1, (rows, columns))
    for count in (rows, columns):
        cell, within = np.divmod(np.arange(size) * count, size)
        share = (within / size)[:, None]
        share = share * share * (3 - 2 * share)
        values = (values[cell] * (1 - share) + values[(cell + 1) % count] * share).T
    return values


def _grain(rng: np.random.RandomState, size: int = SIZE) -> Floats:
    return 0.9 + 0.06 * _noise(rng, 24, 2, size) + 0.045 * _noise(rng, size // 2, 5, size)


def _bond(rng: np.random.RandomState, rows: int, columns: int, shifts: np.ndarray, spread: float, size: int) -> tuple:
    """Rows of blocks, each row shifted by some texels: each block's own brightness, and where the joints are."""
    y, x = np.indices((size, size))
    row, down = np.divmod(y * rows, size)
    column, across = np.divmod((x + shifts[row]) % size * columns, size)
    return rng.uniform(1 - spread, 1, (rows, columns))[row, column], (down < rows) | (across < columns)


def _planks(rng: np.random.RandomState) -> Floats:
    rows = int(rng.choice([8, 12, 16]))
    tone, joints = _bond(rng, rows, 1, rng.randint(0, FLOOR_SIZE, rows), 0.22, FLOOR_SIZE)
    boards = np.where(joints, 0.5, 1.05 * tone * _grain(rng, FLOOR_SIZE))
    return boards.T if rng.rand() < 0.5 else boards


def _parquet(rng: np.random.RandomState) -> Floats:
    tone, joints = _bond(rng, 16, 4, np.zeros(16, int), 0.22, FLOOR_SIZE)
    strips = np.where(joints, 0.55, 1.05 * tone * _grain(rng, FLOOR_SIZE))
    return np.where(_chequer(4, FLOOR_SIZE), strips, strips.T)


def _chequer(count: int, size: int) -> np.ndarray:
    return (np.indices((size, size)) * count // size).sum(0) % 2 == 0


def _tiles(rng: np.random.RandomState) -> Floats:
    tone, joints = _bond(rng, 4, 4, np.zeros(4, int), 0.1, SIZE)
    return np.where(joints, 0.6, tone * (0.97 + 0.03 * _noise(rng, 12, 12)))


def _bricks(rng: np.random.RandomState) -> Floats:
    tone, joints = _bond(rng, 8, 4, np.arange(8) % 2 * SIZE // 8, 0.18, SIZE)
    return np.where(joints, 0.62, tone * (0.97 + 0.03 * _noise(rng, 32, 32)))


def _weave(rng: np.random.RandomState) -> Floats:
    return 0.93 + 0.03 * (_noise(rng, 64, 8) + _noise(rng, 8, 64) + _noise(rng, 4, 4))


def _bands(rng: np.random.RandomState) -> Floats:
    period = int(rng.choice([16, 32]))
    return np.where(np.arange(SIZE) % period < period * rng.uniform(0.25, 0.55), rng.uniform(0.72, 0.85), 1.03)


def _checks(rng: np.random.RandomState) -> Floats:
    bands = _bands(rng)
    return _weave(rng) * bands * bands[:, None]


def _motif(rng: np.random.RandomState) -> Floats:
    """Rows of dots, rings or lozenges."""
    y, x = np.indices((SIZE, SIZE))
    across, down = np.abs((x + y // 32 % 2 * 16) % 32 - 15.5), np.abs(y % 32 - 15.5)
    radius = across + down if rng.rand() < 0.5 else np.sqrt(across * across + down * down) * 1.3
    return np.where((rng.choice([0, 7]) < radius) & (radius < rng.uniform(10, 15)), 0.76, 1.04) * _weave(rng)


PATTERNS: dict[str, Callable[[np.random.RandomState], Floats]] = {
    "plain": lambda _: np.ones((8, 8)),
    "plaster": lambda rng: 0.975 + 0.012 * _noise(rng, 4, 4) + 0.012 * _noise(rng, 48, 48),
    "carpet": lambda rng: 0.88 + 0.035 * _noise(rng, 6, 6) + 0.09 * _noise(rng, 64, 64),
    "stone": lambda rng: 0.86 + 0.08 * _noise(rng, 7, 7) + 0.08 * _noise(rng, 40, 40),
    "wood": _grain,
    "planks": _planks,
    "parquet": _parquet,
    "tiles": _tiles,
    "chequers": lambda rng: _tiles(rng) * np.where(_chequer(4, SIZE), 1.0, rng.uniform(0.4, 0.75)),
    "bricks": _bricks,
    "weave": _weave,
    "stripes": lambda rng: _weave(rng) * _bands(rng),
    "checks": _checks,
    "motif": _motif,
}
