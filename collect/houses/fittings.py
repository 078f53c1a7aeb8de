"""What is built in: kitchens, bathrooms, windows and doors."""

from random import Random

import numpy as np

from . import palette
from .furniture import cabinet, fronts, mirror, ornament
from .plan import DOOR_HEIGHT
from .shapes import Finish, Group, Piece, Placed
from .space import Pose, centred, divided

UNIT = 0.6
WORKTOP = 0.9
SILL, LINTEL = 0.98, 2.15


def _tap(piece: Piece, height: float) -> None:
    piece.pole(palette.STEEL, 0.0, (height, height + 0.22), 0.06)
    piece.box(palette.STEEL, centred(0.028), (height + 0.19, height + 0.218), (0.06, 0.21))


def kitchen_run(rng: Random, body: Finish, top: Finish, units: list[str]) -> Group:
    """A row of units ("cabinet", "sink" or "stove") under one worktop, with cupboards above."""
    x, group = centred(UNIT * len(units)), []
    counter, cupboards = Piece("counter"), Piece("cabinet")
    for unit, span in zip(units, divided(x, len(units)), strict=True):
        piece = Piece(unit)
        counter.box(palette.shaded(body, 0.8), span, (0.0, WORKTOP - 0.04), (0.0, 0.58))
        counter.box(top, span, (WORKTOP - 0.04, WORKTOP), (0.0, 0.61))
        if unit == "stove":
            piece.panel(Finish("oven"), centred(0.58), (0.1, WORKTOP - 0.05), 0.585)
            piece.plate(Finish("hob"), centred(0.56), WORKTOP + 0.005, (0.06, 0.57))
            piece.box(palette.STEEL, centred(0.58), (1.6, 1.68), (0.0, 0.46))
            piece.box(palette.STEEL, centred(0.26), (1.68, 2.2), (0.0, 0.26))
        else:
            drawers = unit == "cabinet" and rng.random() < 0.4
            fronts(counter, body, "drawer" if drawers else "cupboard", span, (0.1, 0.85), 0.58, 3 if drawers else 1)
            cupboards.box(palette.shaded(body, 0.8), span, (1.48, 2.2), (0.0, 0.33))
            fronts(cupboards, body, "cupboard", span, (1.48, 2.2), 0.33)
        if unit == "sink":
            piece.plate(Finish("basin", palette.STEEL.colour), centred(0.52), WORKTOP + 0.005, (0.12, 0.54))
            _tap(piece, WORKTOP)
        middle = (span[0] + span[1]) / 2
        if piece.parts:
            group.append(Placed(piece, Pose(middle)))
        elif rng.random() < 0.5:
            group.append(Placed(ornament(rng), Pose(middle, 0.12, y=WORKTOP)))
    counter.box(palette.tiles(rng)._replace(repeat=0.5), x, (WORKTOP, 1.48), (0.0, 0.01))
    return [Placed(counter), Placed(cupboards), *group]


def refrigerator(rng: Random) -> Piece:
    piece, body = Piece("refrigerator"), rng.choice([palette.GLOSS_WHITE, palette.STEEL, palette.paint(rng)])
    x, height, split = centred(rng.uniform(0.62, 0.8)), rng.uniform(1.65, 1.95), rng.choice([0.7, 1.2])
    piece.box(palette.shaded(body, 0.8), x, (0.0, height), (0.0, 0.6))
    for door, grip in (((0.04, split - 0.01), split - 0.22), ((split + 0.01, height), split + 0.22)):
        piece.cushion(body, x, door, (0.6, 0.66), 0.015)
        piece.pole(palette.shaded(palette.STEEL, 0.6), x[0] + 0.07, centred(0.3, grip), 0.675)
    return piece


def washing_machine(rng: Random) -> Piece:
    piece, body = Piece("washing machine"), rng.choice([palette.GLOSS_WHITE, palette.STEEL])
    piece.box(body, centred(0.6), (0.0, 0.86), (0.0, 0.58))
    piece.panel(Finish("washer", body.colour), centred(0.58), (0.02, 0.85), 0.585)
    return piece


def washbasin(rng: Random, china: Finish) -> Group:
    piece, group = Piece("sink"), [Placed(mirror(rng, rng.uniform(0.45, 0.6), (1.2, 1.9)))]
    if rng.random() < 0.7:
        group.append(Placed(cabinet(rng, "cabinet", rng.uniform(0.6, 1.0), 0.76, 0.45)))
    else:
        piece.cushion(china, centred(0.17), (0.0, 0.78), (0.08, 0.26))
    piece.cushion(china, centred(0.56), (0.75, 0.88), (0.0, 0.45), 0.025)
    piece.plate(Finish("basin", china.colour), centred(0.48), 0.884, (0.1, 0.42))
    _tap(piece, 0.88)
    return [Placed(piece), *group]


def bathtub(rng: Random, china: Finish) -> Piece:
    piece, x, depth = Piece("bathtub"), centred(rng.uniform(1.55, 1.75)), 0.74
    side = rng.choice([china, palette.tiles(rng)])
    for finish, y, wall in ((side, (0.0, 0.52), 0.06), (china, (0.52, 0.57), 0.08)):
        for z in ((0.0, wall), (depth - wall, depth)):
            piece.box(finish, x, y, z)
        for end in ((x[0], x[0] + wall), (x[1] - wall, x[1])):
            piece.box(finish, end, y, (wall, depth - wall))
    piece.plate(Finish("basin", china.colour), (x[0] + 0.06, x[1] - 0.06), 0.4, (0.06, depth - 0.06))
    _tap(piece, 0.57)
    return piece


def shower(rng: Random) -> Piece:
    """A cubicle of frosted glass."""
    piece, frame, x = Piece("shower"), palette.metal(rng), centred(0.85)
    piece.legs(frame, x, (0.0, 0.85), 2.0, 0.035)
    for y in ((0.0, 0.1), (1.96, 2.01)):
        piece.box(frame, centred(0.84), y, (0.005, 0.845))
    piece.box(Finish("mirror", (0.85, 0.95, 0.95), 2.0), centred(0.82), (0.1, 1.96), (0.015, 0.835))
    piece.pole(frame, 0.28, (0.9, 1.25), 0.85)
    return piece


def towel(rng: Random) -> Piece:
    piece = Piece("towel")
    piece.box(palette.STEEL, centred(0.6), (1.28, 1.3), (0.0, 0.06))
    piece.cushion(palette.fabric(rng), centred(0.44), (rng.uniform(0.6, 0.8), 1.32), (0.02, 0.08), 0.02)
    return piece


def window(rng: Random, width: float, trim: Finish) -> Piece:
    piece, x = Piece("window"), centred(width)
    piece.panel(palette.image(rng, "view", 5, glows=True), x, (SILL, LINTEL), 0.008)
    panes = max(1, round(width / 0.65))
    for bar in range(panes + 1):
        piece.box(trim, centred(0.055, x[0] + width * bar / panes), (SILL, LINTEL), (0.0, 0.035))
    piece.box(trim, centred(width + 0.055), (LINTEL, LINTEL + 0.06), (0.0, 0.035))
    piece.box(trim, centred(width + 0.14), (SILL - 0.02, SILL + 0.03), (0.0, 0.05))
    if rng.random() < 0.5:
        piece.box(trim, x, centred(0.035, rng.choice([1.55, 1.8])), (0.0, 0.03))
    return piece


def curtains(rng: Random, width: float) -> Piece:
    piece, cloth, hem = Piece("curtain"), palette.fabric(rng), rng.choice([0.3, 0.3, 0.85])
    piece.box(palette.metal(rng), centred(width + 0.6), (2.3, 2.325), (0.0, 0.06))
    for side in (-1, 1):
        x, y = np.meshgrid(np.linspace(*centred(0.36, side * (width / 2 + 0.1)), 9), np.array([hem, 1.3, 2.3]))
        folds = np.broadcast_to(np.resize([0.055, 0.08, 0.105, 0.08], 9), x.shape)
        piece.sheet(cloth, np.stack([x, y, folds], -1), np.stack([x, y], -1) / cloth.repeat)
    return piece


def radiator(width: float) -> Piece:
    piece = Piece("radiator")
    piece.box(Finish("stripes", palette.WHITE, 0.25), centred(width), (0.28, 0.8), (0.0, 0.07))
    return piece


def door_leaf(finish: Finish, width: float = 0.92) -> Piece:
    """A door that lies flat on the wall: shut, or opened right back."""
    piece = Piece("door")
    piece.box(finish, centred(width), (0.0, DOOR_HEIGHT - 0.02), (0.0, 0.035))
    piece.panel(Finish("door", finish.colour), centred(width), (0.0, DOOR_HEIGHT - 0.02), 0.039)
    return piece
