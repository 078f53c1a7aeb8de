"""Furniture and ornaments that are never a goal."""

from random import Random

import numpy as np

from . import palette
from .shapes import Finish, Group, Piece, Placed
from .space import Pose, Span, centred, divided


def fronts(piece: Piece, body: Finish, style: str, x: Span, y: Span, z: float, rows: int = 1) -> None:
    """Cupboard doors or drawers across the face of a carcass."""
    width = 0.75 if style == "drawer" else 0.48
    for index, column in enumerate(divided(x, max(1, round((x[1] - x[0]) / width)), gap=0.012)):
        texture = "cupboard_left" if style == "cupboard" and index % 2 else style
        for row in divided(y, rows, gap=0.012):
            piece.panel(Finish(texture, body.colour), column, row, z + 0.005)


def cabinet(rng: Random, category: str, width: float, height: float, depth: float = 0.42) -> Piece:
    piece, body, x = Piece(category), palette.joinery(rng), centred(width)
    lift = 0.0 if height > 1.5 else rng.choice([0.0, 0.13])
    if lift:
        piece.legs(body, centred(width - 0.04), (0.02, depth - 0.02), lift, 0.04)
    piece.box(palette.shaded(body, 0.85), x, (lift, height - 0.03), (0.0, depth))
    piece.box(body, centred(width + 0.03), (height - 0.03, height), (0.0, depth + 0.02))
    drawers = category in ("dresser", "nightstand") or (height < 1.5 and rng.random() < 0.35)
    rows = max(1, round((height - lift) / 0.24)) if drawers else 1
    fronts(piece, body, "drawer" if drawers else "cupboard", x, (lift + 0.04, height - 0.04), depth, rows)
    return piece


def table(rng: Random, category: str, width: float, depth: float, height: float, pedestal: bool = False) -> Piece:
    piece, top = Piece(category), palette.joinery(rng)
    frame = rng.choice([top, top, palette.metal(rng)])
    if pedestal:
        radius, stretch = width / 2, depth / width
        piece.lathe(frame, [(radius * 0.5, 0), (0.04, 0.04), (0.04, height - 0.04)], 0, depth / 2, sides=8)
        slab = [(0, height - 0.04), (radius, height - 0.04), (radius, height), (radius - 0.01, height), (0, height)]
        piece.lathe(top, slab, 0, depth / 2, stretch, sides=16)
    else:
        piece.legs(frame, centred(width - 0.06), (0.03, depth - 0.03), height - 0.04, rng.uniform(0.04, 0.07))
        piece.box(frame, centred(width - 0.1), (height - 0.1, height - 0.04), (0.05, depth - 0.05))
        piece.box(top, centred(width), (height - 0.04, height), (0.0, depth))
    return piece


def bookshelf(rng: Random) -> Piece:
    piece, body = Piece("bookshelf"), palette.joinery(rng)
    x, shelves = centred(rng.uniform(0.7, 1.3)), rng.choice([3, 5, 5, 6])
    height = 0.06 + shelves * 0.34
    for left in (x[0] - 0.03, x[1]):
        piece.box(body, (left, left + 0.03), (0.0, height), (0.0, 0.32))
    piece.box(palette.shaded(body, 0.7), x, (0.0, height), (0.0, 0.02))
    piece.box(body, x, (height - 0.03, height), (0.02, 0.32))
    for low, high in divided((0.0, height - 0.03), shelves):
        piece.box(body, x, (low, low + 0.04), (0.02, 0.32))
        piece.panel(palette.image(rng, "books", 3), x, (low + 0.04, high), 0.26)
    return piece


def fireplace(rng: Random) -> Piece:
    piece, stone = Piece("fireplace"), Finish("bricks", palette.colour(rng), 0.8)
    piece.box(stone, centred(1.25), (0.0, 1.08), (0.0, 0.3))
    piece.box(palette.joinery(rng), centred(1.4), (1.08, 1.15), (0.0, 0.36))
    piece.panel(Finish("fire", glows=True), centred(0.7), (0.05, 0.72), 0.305)
    return piece


def lamp(rng: Random, height: float) -> Piece:
    piece, stem = Piece("lamp"), rng.choice([palette.metal(rng), palette.paint(rng)])
    radius = 0.2 if height > 1 else 0.13
    low, waist = height - radius * 1.4, 0.015 if height > 1 else rng.choice([0.015, 0.07])
    piece.lathe(stem, [(radius * 0.6, 0), (waist, 0.04), (waist, low * 0.5), (0.015, low + 0.03)], 0, radius, sides=6)
    shade = Finish("plain", palette.mixed(palette.LAMPLIGHT.colour, palette.colour(rng), 0.2), glows=True)
    top = radius * rng.choice([0.6, 0.95])
    piece.lathe(shade, [(0, low + 0.03), (radius, low), (top, height), (0, height)], 0, radius, sides=8)
    return piece


def ceiling_lamp(rng: Random) -> Piece:
    """Hangs from y = 0, about its own axis."""
    piece, radius, drop = Piece("lamp"), rng.uniform(0.14, 0.24), rng.choice([0.0, 0.25])
    if drop:
        piece.pole(palette.metal(rng), 0.0, (-drop, 0.0), 0.0, 0.02)
    profile = [(0, -drop - 0.14), (radius, -drop - 0.1), (radius * 0.7, -drop), (0, -drop)]
    piece.lathe(palette.LAMPLIGHT, profile, 0, 0)
    return piece


def ornament(rng: Random) -> Piece:
    """Something small for a table top."""
    piece = Piece(rng.choice(["vase", "bowl", "books"]))
    if piece.category == "vase":
        tall = rng.uniform(0.2, 0.34)
        profile = [(0.04, 0), (0.085, tall * 0.4), (0.03, tall * 0.85), (0.045, tall), (0, tall - 0.02)]
        piece.lathe(palette.paint(rng), profile, 0, 0.12, sides=8)
    elif piece.category == "bowl":
        piece.lathe(palette.paint(rng), [(0.05, 0), (0.12, 0.08), (0.11, 0.08), (0, 0.02)], 0, 0.12, sides=8)
    else:
        for layer in divided((0.0, 0.1), 3):
            piece.box(palette.paint(rng), centred(rng.uniform(0.2, 0.27)), layer, (0.02, rng.uniform(0.19, 0.22)))
    return piece


def topped(rng: Random, base: Piece, *things: Piece) -> Group:
    """`base` with things spread along its top."""
    group = [Placed(base)]
    places = divided(centred(base.width), len(things)) if things else []
    for thing, (left, right) in zip(things, places, strict=True):
        slack = max(0.0, (right - left - thing.width) / 2 - 0.03)
        x = (left + right) / 2 + rng.uniform(-slack, slack) * (thing.category != "tv_monitor")
        group.append(Placed(thing, Pose(x, (base.depth - thing.depth) / 2, y=base.height)))
    return group


def wall_shelf(rng: Random) -> Group:
    """Above the heads of both bodies."""
    piece, height = Piece("shelf"), rng.uniform(1.68, 1.8)
    piece.box(palette.joinery(rng), centred(rng.uniform(0.7, 1.0)), (height, height + 0.04), (0.0, 0.25))
    return topped(rng, piece, ornament(rng), ornament(rng))


def clock(rng: Random) -> Piece:
    piece, size = Piece("clock"), rng.uniform(0.28, 0.4)
    piece.cushion(palette.joinery(rng), centred(size), centred(size, 1.95), (0.0, 0.04), 0.015)
    piece.panel(Finish("dial"), centred(size - 0.05), centred(size - 0.05, 1.95), 0.044)
    return piece


def basket(rng: Random) -> Piece:
    piece, radius, height = Piece("basket"), rng.uniform(0.15, 0.22), rng.uniform(0.35, 0.6)
    profile = [(radius * 0.8, 0), (radius, height), (radius - 0.02, height), (0, height - 0.07)]
    piece.lathe(Finish("checks", palette.colour(rng), 0.15), profile, 0, radius, sides=8)
    return piece


def ottoman(rng: Random) -> Piece:
    piece = Piece("ottoman")
    piece.cushion(palette.fabric(rng), centred(rng.uniform(0.45, 0.8)), (0.0, 0.42), (0.0, 0.45))
    return piece


def coats(rng: Random) -> Piece:
    piece, count = Piece("clothes"), rng.randint(2, 4)
    piece.box(palette.joinery(rng), centred(count * 0.28), (1.68, 1.77), (0.0, 0.03))
    for x in divided(centred(count * 0.28), count, gap=0.02):
        piece.cushion(palette.fabric(rng), x, (rng.uniform(0.75, 1.05), 1.72), (0.02, 0.11), 0.08)
    return piece


def picture(rng: Random) -> Piece:
    piece, width, height = Piece("picture"), rng.uniform(0.45, 1.1), rng.uniform(0.45, 0.8)
    middle, mount = rng.uniform(1.5, 1.68), rng.choice([0.04, 0.1])
    piece.box(palette.joinery(rng), centred(width), centred(height, middle), (0.0, 0.02))
    piece.panel(palette.GLOSS_WHITE, centred(width - 0.07), centred(height - 0.07, middle), 0.024)
    art = palette.image(rng, "art", 14)
    piece.panel(art, centred(width - 2 * mount), centred(height - 2 * mount, middle), 0.028)
    return piece


def mirror(rng: Random, width: float, y: Span) -> Piece:
    piece = Piece("mirror")
    piece.box(palette.joinery(rng), centred(width), y, (0.0, 0.02))
    piece.panel(Finish("mirror"), centred(width - 0.07), (y[0] + 0.035, y[1] - 0.035), 0.024)
    return piece


def rug(rng: Random, width: float, depth: float) -> Piece:
    """Divided finely enough to take the shadows of what stands on it."""
    piece = Piece("rug")
    u, v = np.meshgrid(np.linspace(0, 1, int(width / 0.2) + 2), np.linspace(0, 1, int(depth / 0.2) + 2))
    points = np.stack([(u - 0.5) * width, np.full_like(u, 0.012), (1 - v) * depth], -1)
    piece.sheet(palette.image(rng, "rug", 4), points, np.stack([u, v], -1))
    return piece
