"""A room's floor, walls, ceiling, door frames and stairs.

Surfaces are grids, since light is stored at their vertices. They run on a little past each other, so
that no crack shows between them.
"""

import math
from itertools import pairwise
from random import Random

import numpy as np

from . import palette
from .plan import (
    CEILING,
    DOOR_HEIGHT,
    RISER,
    RISERS,
    STAIR_RUN,
    STAIR_WIDTH,
    STOREY,
    TREAD,
    WALL_THICKNESS,
    Plan,
    Room,
    Stairs,
)
from .shapes import Finish, Piece, Placed
from .space import Floats, Pose, Rect, Span, Wall, centred, divided, enclosing

OVERRUN = 0.02
WALL_ROWS = np.array([-OVERRUN, 0.3, 0.65, 1.0, 1.35, 1.7, DOOR_HEIGHT, 2.38, CEILING + OVERRUN])
HANDRAIL = 0.92


def build_shell(rng: Random, plan: Plan, room: Room, trim: Finish, boards: Finish) -> list[Placed]:
    stairs = plan.stairs_in(room)
    well = stairs.footprint() if stairs else None
    floor = _slab("floor", palette.flooring(rng, room.kind, boards), room.rect, 0.22, well if room.floor else None)
    ceiling = _slab("ceiling", Finish("plaster", palette.WHITE, 2.0), room.rect, 0.5, None if room.floor else well)
    shell = [Placed(floor, Pose(y=room.level)), Placed(ceiling, Pose(y=room.level + CEILING))]
    skirting = rng.uniform(0.08, 0.14)
    for wall, finish in zip(room.walls, palette.wall_finishes(rng, room.kind), strict=True):
        doors = [(wall.pose.inverse().rect(door.rect), door) for door in plan.doors_of(room)]
        doors = [(opening, door) for opening, door in doors if abs(opening.z1) < 0.01]
        openings = sorted((opening.x0, opening.x1) for opening, _ in doors)
        shell.append(Placed(_wall(wall, finish, openings, trim, skirting), wall.pose))
        for opening, door in doors:
            if door.rooms[1] == room:
                shell.append(Placed(_door_frame((opening.x0, opening.x1), trim, boards), wall.pose))
    if stairs:
        steps = Finish("wood", boards.colour)
        piece = _balustrade(stairs, trim, steps) if room.floor else _flight(stairs, trim, steps)
        shell.append(Placed(piece, stairs.pose._replace(y=room.level)))
    return shell


def foundation(plan: Plan) -> Placed:
    """An unseen underside, whose corner is the origin of Recast's voxels.

    It puts floors, treads and walls inside voxels and never on their borders, where rounding would decide,
    and it leaves the navmesh 5 cm above the floors.
    """
    outline = enclosing([room.rect for room in plan.rooms]).grown(0.125)
    piece = _slab("ceiling", Finish("plain"), outline, 100.0, None)
    return Placed(Piece("foundation", piece.parts), Pose(y=-0.15))


def _lines(breaks: list[float], spacing: float) -> Floats:
    """Grid lines through every break, at most `spacing` apart."""
    stops = sorted({round(value, 4) for value in breaks})
    runs = [np.linspace(a, b, math.ceil((b - a) / spacing), endpoint=False) for a, b in pairwise(stops)]
    return np.concatenate([*runs, stops[-1:]])


def _between(lines: Floats, span: Span) -> np.ndarray:
    middles = (lines[1:] + lines[:-1]) / 2
    return (span[0] < middles) & (middles < span[1])


def _slab(category: str, finish: Finish, rect: Rect, spacing: float, hole: Rect | None) -> Piece:
    """A floor, which faces up, or a ceiling, which faces down."""
    edges = [rect, hole] if hole else [rect]
    xs = _lines([x for edge in edges for x in (edge.x0, edge.x1)], spacing)
    zs = _lines([z for edge in edges for z in (edge.z0, edge.z1)], spacing)[:: -1 if category == "floor" else 1]
    keep = ~np.outer(_between(zs, (hole.z0, hole.z1)), _between(xs, (hole.x0, hole.x1))) if hole else None
    x, z = np.meshgrid(xs, zs)
    piece = Piece(category)
    piece.sheet(finish, np.stack([x, np.zeros_like(x), z], -1), np.stack([x, z], -1) / finish.repeat, keep)
    return piece


def _wall(wall: Wall, finish: Finish, openings: list[Span], trim: Finish, skirting: float) -> Piece:
    piece, ends = Piece("wall"), [-OVERRUN, *(x for opening in openings for x in opening), wall.length + OVERRUN]
    xs = _lines(ends, 0.36)
    keep = np.ones((len(WALL_ROWS) - 1, len(xs) - 1), bool)
    for opening in openings:
        keep &= ~np.outer(_between(WALL_ROWS, (-1.0, DOOR_HEIGHT)), _between(xs, opening))
    x, y = np.meshgrid(xs, WALL_ROWS)
    piece.sheet(finish, np.stack([x, y, np.zeros_like(x)], -1), np.stack([x, -y], -1) / finish.repeat, keep)
    for stretch in zip(ends[::2], ends[1::2], strict=True):
        profile = np.array([(0.0, 0.016), (skirting - 0.012, 0.016), (skirting, 0.0)])
        x, y, z = np.broadcast_arrays(_lines(list(stretch), 0.9), profile[:, :1], profile[:, 1:])
        piece.sheet(trim, np.stack([x, y, z], -1), np.stack([x, y], -1))
    return piece


def _door_frame(opening: Span, trim: Finish, boards: Finish) -> Piece:
    """Lines the opening and shows on both sides of the wall."""
    piece, (left, right), z = Piece("door frame"), opening, (-WALL_THICKNESS - 0.02, 0.02)
    for x in ((left - 0.07, left + 0.012), (right - 0.012, right + 0.07)):
        piece.box(trim, x, (0.0, DOOR_HEIGHT - 0.012), z)
    piece.box(trim, (left - 0.07, right + 0.07), (DOOR_HEIGHT - 0.012, DOOR_HEIGHT + 0.07), z)
    piece.plate(Finish("wood", boards.colour), opening, 0.006, z)
    # It is lit by one room only, so its far side borrows that light.
    piece.parts = [
        part._replace(normals_V3=part.normals_V3 * (0.6, 0.6, 0.0) + (0.0, 0.0, 0.9)) for part in piece.parts
    ]
    return piece


def _flight(stairs: Stairs, trim: Finish, steps: Finish) -> Piece:
    piece, x = Piece("stairs"), centred(STAIR_WIDTH)
    rail = stairs.open_side * (STAIR_WIDTH / 2 - 0.03)
    for index, z in enumerate(divided((0.0, STAIR_RUN), RISERS - 1)):
        top = RISER * (index + 1)
        piece.box(trim, x, (0.0, top - 0.04), z)
        piece.box(
            palette.shaded(trim, 0.75), centred(STAIR_WIDTH + 0.01), (0.0, top - 0.04), (z[1] - 0.025, z[1] - 0.01)
        )
        piece.box(steps, centred(STAIR_WIDTH + 0.02), (top - 0.04, top), (z[0] - 0.015, z[1]))
        piece.pole(trim, rail, (top, top + HANDRAIL), z[0] + TREAD / 2, 0.035 if index else 0.07)
    piece.panel(Finish("door", trim.colour), centred(0.8), (0.0, 1.9), STAIR_RUN + 0.005)
    low = RISER / 2 + HANDRAIL
    piece.box(steps, centred(0.06, rail), (low - 0.03, low + 0.03), (0.0, STAIR_RUN), climb=STOREY - RISER)
    # The rim of the well hides the space between the ceiling and the floor above.
    rim = (CEILING - 0.01, STOREY - 0.002)
    for side in x:
        piece.box(trim, centred(0.02, side), rim, (0.0, STAIR_RUN))
    for end in (0.0, STAIR_RUN):
        piece.box(trim, x, rim, centred(0.02, end))
    return piece


def _balustrade(stairs: Stairs, trim: Finish, steps: Finish) -> Piece:
    piece, side = Piece("railing"), stairs.open_side * (STAIR_WIDTH / 2 + 0.04)
    top = (HANDRAIL, HANDRAIL + 0.05)
    piece.box(steps, centred(0.06, side), top, (-0.07, STAIR_RUN))
    piece.box(steps, centred(STAIR_WIDTH + 0.02), top, (-0.07, -0.01))
    for z in np.linspace(-0.04, STAIR_RUN - 0.03, 18).tolist():
        piece.pole(trim, side, (0.0, HANDRAIL), z, 0.035)
    for left, right in divided(centred(STAIR_WIDTH), 6):
        piece.pole(trim, (left + right) / 2, (0.0, HANDRAIL), -0.04, 0.035)
    return piece
