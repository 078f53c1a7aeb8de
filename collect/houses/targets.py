"""The six ObjectNav categories, each in several builds."""

from random import Random

from . import palette
from .shapes import Finish, Piece
from .space import Pose, centred, divided

CATEGORIES = ("chair", "bed", "plant", "toilet", "tv_monitor", "sofa")


def dining_chair(rng: Random) -> Piece:
    piece, frame = Piece("chair"), rng.choice([palette.wood(rng), palette.paint(rng), palette.paint(rng)])
    seat = rng.choice([frame, palette.fabric(rng)])
    x, top = centred(rng.uniform(0.42, 0.48)), rng.uniform(0.86, 1.02)
    piece.legs(frame, x, (0.05, 0.49), 0.44, 0.04)
    piece.cushion(seat, x, (0.43, 0.49), (0.05, 0.51), 0.015)
    build = rng.choice(["ladder", "slats", "padded", "open"])
    if build == "padded":
        piece.cushion(seat, x, (0.47, top), (0.05, 0.11), 0.025, lean=0.05)
        return piece
    for left in (x[0], x[1] - 0.04):
        piece.box(frame, (left, left + 0.04), (0.44, top), (0.05, 0.09))
    piece.box(frame, x, (top - (0.2 if build == "open" else 0.08), top + 0.01), (0.045, 0.095))
    if build == "ladder":
        for rung in divided((0.53, top - 0.1), 2, gap=0.08):
            piece.box(frame, x, rung, (0.06, 0.08))
    elif build == "slats":
        for slat in divided((x[0] + 0.05, x[1] - 0.05), 3, gap=0.07):
            piece.box(frame, slat, (0.47, top - 0.05), (0.06, 0.08))
    return piece


def office_chair(rng: Random) -> Piece:
    piece, cover, frame = Piece("chair"), palette.fabric(rng, 0.0), palette.metal(rng)
    piece.box(frame, centred(0.56), (0.0, 0.045), centred(0.05, 0.28))
    piece.box(frame, centred(0.05), (0.0, 0.044), (0.0, 0.56))
    piece.pole(frame, 0.0, (0.04, 0.45), 0.28, 0.05)
    piece.cushion(cover, centred(0.48), (0.44, 0.53), (0.07, 0.54))
    piece.pole(frame, 0.0, (0.46, 0.75), 0.05, 0.05)
    piece.cushion(cover, centred(0.45), (0.6, rng.uniform(0.95, 1.15)), (0.05, 0.13), 0.07, lean=0.05)
    if rng.random() < 0.6:
        for side in (-0.26, 0.26):
            piece.pole(frame, side, (0.47, 0.68), 0.3)
            piece.box(frame, centred(0.05, side), (0.68, 0.71), (0.14, 0.44))
    return piece


def armchair(rng: Random) -> Piece:
    return _upholstered(rng, "chair", 1, rng.uniform(0.48, 0.55), rng.uniform(0.72, 0.8), rng.uniform(0.9, 1.05))


def sofa(rng: Random) -> Piece:
    seats = rng.choice([2, 3, 3])
    width = rng.uniform(1.35, 1.55) if seats == 2 else rng.uniform(1.7, 2.0)
    return _upholstered(rng, "sofa", seats, width, rng.uniform(0.85, 0.95), rng.uniform(0.8, 0.93))


def _upholstered(rng: Random, category: str, seats: int, width: float, depth: float, top: float) -> Piece:
    piece, cover, frame = Piece(category), palette.fabric(rng, 0.15), palette.wood(rng)
    body, x = palette.shaded(cover, 0.88), centred(width)
    arm, arm_top = rng.uniform(0.1, 0.2 if seats > 1 else 0.14), rng.uniform(0.58, 0.68)
    outer, lift = centred(width + 2 * arm), rng.choice([0.03, 0.1, 0.16])
    piece.legs(frame, (outer[0] + 0.03, outer[1] - 0.03), (0.04, depth - 0.05), lift + 0.02)
    piece.cushion(body, centred(width + 0.04), (lift, 0.34), (0.02, depth - 0.02), 0.02)
    piece.cushion(body, centred(width + arm), (lift, top - 0.07), (0.0, 0.17))
    wooden_arms, roundness = rng.random() < 0.2, rng.choice([0.025, 0.05, 0.08])
    for side in ((outer[0], x[0]), (x[1], outer[1])):
        if wooden_arms:
            piece.box(frame, side, (arm_top - 0.04, arm_top), (0.02, depth - 0.02))
            piece.legs(frame, centred(0.05, (side[0] + side[1]) / 2), (0.04, depth - 0.05), arm_top - 0.04, 0.045)
        else:
            piece.cushion(body, side, (lift, arm_top), (0.01, depth), roundness)
    for seat in divided(x, seats, gap=0.01):
        piece.cushion(cover, seat, (0.33, 0.48), (0.15, depth + 0.01), 0.045)
        piece.cushion(cover, seat, (0.46, top), (0.17, 0.35), 0.06, lean=0.09)
    if seats > 1 and rng.random() < 0.75:
        scatter = palette.fabric(rng, 0.5)
        for middle in (x[0] + 0.22, x[1] - 0.22):
            piece.cushion(scatter, centred(0.38, middle), (0.47, 0.8), (0.38, 0.5), 0.06, lean=0.1)
    return piece


def bed(rng: Random) -> Piece:
    piece, width = Piece("bed"), rng.choice([0.95, 1.4, 1.5, 1.6, 1.8])
    x, wide, end, top = centred(width), centred(width + 0.08), 2.05, rng.uniform(0.52, 0.6)
    duvet = palette.fabric(rng, 0.55)
    matching = palette.mixed(duvet.colour, palette.WHITE, 0.25)
    sheets = Finish("weave", rng.choice([palette.WHITE, matching, matching]), 0.4)
    frame = rng.choice([palette.wood(rng), palette.paint(rng), Finish("weave", duvet.colour, 0.4)])
    piece.legs(frame, x, (0.02, end), 0.2, 0.07)
    piece.box(frame, x, (rng.choice([0.02, 0.16]), 0.32), (0.03, end))
    piece.cushion(sheets, x, (0.32, top), (0.07, end - 0.02))
    piece.cushion(duvet, wide, (0.29, top + 0.05), (0.72, end + 0.02), 0.07)
    piece.cushion(sheets, centred(width + 0.1), (0.36, top + 0.065), (0.62, 0.86), 0.06)
    if rng.random() < 0.5:
        piece.cushion(palette.fabric(rng), centred(width + 0.11), (0.28, top + 0.07), (1.45, 1.9), 0.06)
    pillows = rng.choice([sheets, Finish("weave", palette.WHITE, 0.4), palette.fabric(rng)])
    for side in divided(x, 1 if width < 1 else 2, gap=0.14):
        piece.cushion(pillows, side, (top - 0.02, top + 0.27), (0.25, 0.52), 0.09, lean=0.17)
    head, build = rng.uniform(1.0, 1.3), rng.choice(["board", "padded", "rails"])
    ends = [((0.0, 0.06), head)] + [((end + 0.02, end + 0.07), top + 0.12)] * (build != "padded" and rng.random() < 0.4)
    for z, height in ends:
        if build == "rails":
            piece.box(frame, wide, (height - 0.07, height), z)
            for rail in divided(wide, 7):
                piece.pole(frame, (rail[0] + rail[1]) / 2, (0.0, height - 0.07), (z[0] + z[1]) / 2, 0.045)
        else:
            for strip in divided(wide, 4 if build == "padded" else 1):
                piece.cushion(frame, strip, (0.0, height), z, 0.025)
    return piece


def toilet(rng: Random, china: Finish) -> Piece:
    piece, build = Piece("toilet"), rng.choice(["coupled", "coupled", "coupled", "high"])
    seat = rng.choice([palette.GLOSS_WHITE, palette.wood(rng), palette.paint(rng)])
    radius, stretch, foot = rng.uniform(0.19, 0.215), rng.uniform(1.15, 1.3), rng.uniform(0.11, 0.15)
    middle = 0.22 + radius * stretch
    piece.lathe(china, [(foot + 0.02, 0), (foot, 0.14), (radius - 0.03, 0.28), (radius, 0.41)], 0, middle, stretch, 12)
    piece.cushion(china, centred(0.22), (0.0, 0.42), (0.03, middle - 0.08))
    rim = [(radius + 0.012, 0.41), (radius + 0.012, 0.44), (radius - 0.01, 0.452)]
    if rng.random() < 0.7:
        hole = radius - 0.07
        piece.lathe(seat, [*rim, (hole, 0.448)], 0, middle, stretch, 12)
        piece.lathe(palette.shaded(china, 0.55), [(hole, 0.448), (hole - 0.04, 0.33), (0, 0.3)], 0, middle, stretch, 12)
        piece.cushion(seat, centred(2 * radius - 0.03), (0.45, 0.88), (0.215, 0.245), 0.11, lean=0.02)
    else:
        piece.lathe(seat, [*rim, (radius - 0.04, 0.47), (0, 0.475)], 0, middle, stretch, 12)
    width = rng.uniform(0.42, 0.52)
    low, high = (1.45, 1.75) if build == "high" else (0.42, rng.uniform(0.78, 0.9))
    piece.cushion(china, centred(width), (low, high), (0.0, 0.19), rng.uniform(0.02, 0.05))
    piece.cushion(china, centred(width + 0.03), (high - 0.01, high + 0.04), (0.0, 0.205), 0.015)
    piece.box(palette.STEEL, centred(0.08, 0.06 - width / 2), (high - 0.09, high - 0.065), (0.19, 0.215))
    if build == "high":
        piece.pole(palette.STEEL, 0.0, (0.4, low), 0.08, 0.05)
    return piece


def television(rng: Random, width: float, stand: bool = True) -> Piece:
    """A television or a monitor, switched on or off, with its base at y = 0."""
    piece, case = Piece("tv_monitor"), rng.choice([palette.BLACK, palette.joinery(rng), palette.paint(rng)])
    low, bezel = 0.12 * stand, 0.01 + width * rng.uniform(0.025, 0.04)
    high = low + width * rng.uniform(0.56, 0.62)
    front = 0.14 if stand else 0.07
    piece.box(case, centred(width), (low, high), (front - 0.06, front))
    screen = palette.image(rng, "programme", 4, glows=True) if rng.random() < 0.75 else Finish("dark_screen")
    piece.panel(palette.BLACK, centred(width - 0.02), (low + 0.01, high - 0.01), front + 0.004)
    piece.panel(screen, centred(width - 2 * bezel), (low + bezel * 1.4, high - bezel), front + 0.008)
    if stand:
        for foot in rng.choice([[0.0], [0.0], [-width * 0.36, width * 0.36]]):
            piece.pole(case, foot, (0.0, low), 0.11, 0.05)
            piece.box(case, centred(0.05 if foot else width * 0.4, foot), (0.0, 0.02), (0.01, 0.22))
    return piece


def plant(rng: Random) -> Piece:
    piece, pot = Piece("plant"), palette.paint(rng)
    leaves = Finish("leaf", palette.colour(rng, palette.FOLIAGE if rng.random() < 0.6 else palette.AUTUMN_FOLIAGE))
    bark = Finish("wood", (0.42, 0.31, 0.22))
    radius, soil, middle = rng.uniform(0.15, 0.21), rng.uniform(0.3, 0.48), 0.34
    belly = radius * rng.choice([0.85, 1.0, 1.15])
    profile = [(radius * 0.7, 0.0), (belly, soil * 0.55), (radius, soil + 0.03), (radius - 0.025, soil + 0.03)]
    piece.lathe(pot, profile, 0, middle, sides=rng.choice([4, 10, 10]))
    piece.lathe(palette.shaded(bark, 0.5), [(radius - 0.025, soil + 0.03), (0, soil)], 0, middle)
    build = rng.choice(["tree", "broad", "palm", "spikes", "fern"])
    stem = {"tree": rng.uniform(0.7, 1.1), "broad": rng.uniform(0.5, 0.9), "palm": rng.uniform(0.4, 0.8)}.get(build, 0)
    if stem:
        piece.pole(bark, 0.0, (soil, soil + stem), middle, 0.035)
    for index in range({"tree": 44, "broad": 16, "palm": 22, "spikes": 16, "fern": 26}[build]):
        a, b = rng.random(), rng.random()
        height, reach, rise, droop, width = {
            "tree": (stem * (0.5 + 0.5 * a), 0.18 + 0.14 * b, 0.45 * a - 0.05, 0.12, 0.11),
            "broad": (stem * (0.15 + 0.85 * a), 0.26 + 0.07 * b, 0.25 + 0.2 * a, 0.2, 0.19),
            "palm": (stem * (0.85 + 0.15 * b), 0.34 - 0.15 * a, 0.5 + 0.5 * a, 0.65 - 0.2 * a, 0.08),
            "spikes": (0.0, 0.07 + 0.22 * b, 0.5 + 0.45 * a, 0.05, 0.09),
            "fern": (0.0, 0.34 - 0.16 * a, 0.55 + 0.6 * a, 0.55, 0.1),
        }[build]
        root = Pose(0.0, middle, index * 137 % 360, soil + height)
        piece.leaf(palette.shaded(leaves, rng.uniform(0.72, 1.1)), root, reach, rise, droop, width)
    return piece
