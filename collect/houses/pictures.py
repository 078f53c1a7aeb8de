"""Drawn textures: art, views from windows, screens, rugs, books, and the fronts of doors and appliances."""

from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageOps

from . import palette
from .shapes import Colour

SIZE = 128


class Canvas:
    """Draws at twice the final size, on coordinates from 0 to 1 with y downwards."""

    def __init__(self, background: Colour | float) -> None:
        self._image = Image.new("RGB", (2 * SIZE, 2 * SIZE), _ink(background))
        self._draw = ImageDraw.Draw(self._image)

    def box(self, ink: Colour | float, *corners: float) -> None:
        self._draw.rectangle(_texels(corners), _ink(ink))

    def disc(self, ink: Colour | float, x: float, y: float, radius: float, squash: float = 1.0) -> None:
        self._draw.ellipse(_texels((x - radius, y - radius * squash, x + radius, y + radius * squash)), _ink(ink))

    def polygon(self, ink: Colour | float, *corners: float) -> None:
        self._draw.polygon(_texels(corners), _ink(ink))

    def fade(self, top: Colour, bottom: Colour) -> None:
        ramp = Image.linear_gradient("L").resize(self._image.size)
        self._image.paste(ImageOps.colorize(ramp, _ink(top), _ink(bottom)))

    def recess(self, x0: float, y0: float, x1: float, y1: float) -> None:
        self.box(0.72, x0, y0, x1, y1)
        self.box(0.92, x0 + 0.025, y0 + 0.015, x1 - 0.012, y1 - 0.006)

    def finished(self) -> Image.Image:
        return self._image.reduce(2)


def _ink(ink: Colour | float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in (ink if isinstance(ink, tuple) else (ink,) * 3))


def _texels(coordinates: tuple[float, ...]) -> list[int]:
    return [round(value * 2 * SIZE) for value in coordinates]


def _hills(rng: Random, canvas: Canvas, colour: Colour, height: float, roughness: float) -> None:
    ridge = [value for step in range(7) for value in (step / 6, height + rng.uniform(-roughness, roughness))]
    canvas.polygon(colour, *ridge, 1, 1, 0, 1)


def _landscape(rng: Random) -> Image.Image:
    canvas = Canvas(1.0)
    canvas.fade(palette.colour(rng), palette.pastel(rng))
    canvas.disc(palette.pastel(rng), rng.random(), rng.uniform(0.15, 0.4), rng.uniform(0.06, 0.14))
    for height in (0.5, 0.68, 0.84):
        _hills(rng, canvas, palette.colour(rng), height, rng.uniform(0.02, 0.14))
    return canvas.finished()


def _art(rng: Random) -> Image.Image:
    if rng.random() < 0.35:
        return _landscape(rng)
    canvas, style = Canvas(palette.pastel(rng)), rng.randrange(3)
    for _ in range(rng.randint(4, 9)):
        ink, x, y, size = palette.colour(rng), rng.random(), rng.random(), rng.uniform(0.1, 0.3)
        if style == 0:
            canvas.disc(ink, x, y, size)
        elif style == 1:
            canvas.box(ink, x - size, y - rng.uniform(0.05, 0.3), x + size, y + size)
        else:
            canvas.polygon(ink, x, y, rng.random(), rng.random(), rng.random(), rng.random())
    return canvas.finished()


def _programme(rng: Random) -> Image.Image:
    """A presenter before a backdrop, over a caption."""
    canvas, x = Canvas(0.0), rng.uniform(0.3, 0.7)
    backdrop = palette.colour(rng)
    canvas.fade(backdrop, palette.mixed(backdrop, palette.colour(rng), 0.3))
    canvas.box(palette.pastel(rng), (x + 0.4) % 0.9 - 0.12, 0.14, (x + 0.4) % 0.9 + 0.16, 0.5)
    canvas.disc(palette.colour(rng), x, 0.85, 0.17, 2.0)
    canvas.disc(palette.colour(rng, palette.WOODS), x, 0.38, 0.075, 2.0)
    canvas.box(palette.colour(rng, palette.ACCENTS), 0.04, 0.8, 0.96, 0.93)
    canvas.box(0.95, 0.2, 0.84, 0.85, 0.89)
    return canvas.finished()


def _view(rng: Random) -> Image.Image:
    """Out of doors, overexposed as in a scan."""
    canvas = Canvas(1.0)
    canvas.fade((0.6, 0.78, 0.98), (1.0, 1.0, 1.0))
    for _ in range(3):
        canvas.disc(0.98, rng.random(), rng.uniform(0.05, 0.35), rng.uniform(0.1, 0.2), 0.3)
    _hills(rng, canvas, (0.72, 0.82, 0.8), 0.62, 0.05)
    for _ in range(rng.randint(0, 2)):
        x, top = rng.random(), rng.uniform(0.45, 0.6)
        canvas.box(palette.pastel(rng), x - 0.13, top, x + 0.13, 0.9)
        canvas.polygon((0.72, 0.55, 0.5), x - 0.16, top, x, top - 0.12, x + 0.16, top)
    _hills(rng, canvas, (0.68, 0.82, 0.55), 0.84, 0.02)
    for _ in range(rng.randint(1, 3)):
        x, y = rng.random(), rng.uniform(0.5, 0.7)
        canvas.box((0.55, 0.47, 0.4), x - 0.012, y, x + 0.012, 0.9)
        for _ in range(6):
            leaves = palette.mixed(palette.colour(rng, palette.FOLIAGE), palette.WHITE, 0.3)
            canvas.disc(leaves, x + rng.uniform(-0.07, 0.07), y + rng.uniform(-0.1, 0.06), 0.065)
    return canvas.finished()


def _rug(rng: Random) -> Image.Image:
    ground, figure, edge = (palette.mixed(palette.colour(rng), (0.7, 0.66, 0.6), 0.3) for _ in range(3))
    canvas, count, style = Canvas(edge), rng.randint(3, 6), rng.randrange(3)
    canvas.box(figure, 0.05, 0.05, 0.95, 0.95)
    canvas.box(ground, 0.08, 0.08, 0.92, 0.92)
    step = 0.8 / count
    places, half = [0.1 + step * (index + 0.5) for index in range(count)], step * 0.4
    for index, x in enumerate(places):
        if style == 0:
            canvas.box(figure, x - half / 2, 0.08, x + half / 2, 0.92)
        elif style == 1:
            canvas.disc((figure, edge, ground)[index % 3], 0.5, 0.5, 0.34 * (1 - index / count))
        else:
            for y in places:
                canvas.polygon(figure, x - half, y, x, y - half, x + half, y, x, y + half)
    return canvas.finished()


def _books(rng: Random) -> Image.Image:
    canvas, x = Canvas((0.16, 0.13, 0.11)), 0.0
    while x < 1:
        width, top = rng.uniform(0.03, 0.07), rng.uniform(0.1, 0.4)
        if rng.random() < 0.88:
            canvas.box(palette.colour(rng), x, top, x + width - 0.008, 1)
            canvas.box(palette.pastel(rng), x, top + 0.12, x + width - 0.008, top + 0.18)
        x += width
    return canvas.finished()


def _cupboard(handle: float) -> Image.Image:
    canvas = Canvas(0.98)
    canvas.recess(0.17, 0.08, 0.83, 0.92)
    canvas.box(0.3, handle - 0.025, 0.42, handle + 0.025, 0.58)
    return canvas.finished()


def _drawer(_: Random) -> Image.Image:
    canvas = Canvas(0.75)
    canvas.box(0.97, 0.012, 0.03, 0.988, 0.95)
    canvas.box(0.3, 0.38, 0.42, 0.62, 0.54)
    return canvas.finished()


def _door(rng: Random) -> Image.Image:
    canvas = Canvas(0.98)
    for left, right in rng.choice([[(0.16, 0.84)], [(0.15, 0.45), (0.55, 0.85)]]):
        canvas.recess(left, 0.07, right, 0.47)
        canvas.recess(left, 0.57, right, 0.91)
    canvas.box(0.3, 0.8, 0.51, 0.95, 0.53)
    return canvas.finished()


def _oven(_: Random) -> Image.Image:
    canvas = Canvas(0.72)
    canvas.box(0.1, 0.08, 0.32, 0.92, 0.88)
    canvas.box(0.35, 0.08, 0.22, 0.92, 0.26)
    for x in (0.17, 0.39, 0.61, 0.83):
        canvas.disc(0.15, x, 0.1, 0.05, 0.8)
    return canvas.finished()


def _hob(_: Random) -> Image.Image:
    canvas = Canvas(0.1)
    for x, y in ((0.27, 0.27), (0.27, 0.73), (0.73, 0.27), (0.73, 0.73)):
        canvas.disc(0.5, x, y, 0.17)
        canvas.disc(0.2, x, y, 0.13)
    return canvas.finished()


def _washer(_: Random) -> Image.Image:
    canvas = Canvas(0.98)
    canvas.box(0.8, 0, 0.16, 1, 0.17)
    canvas.box(0.2, 0.62, 0.05, 0.9, 0.11)
    canvas.disc(0.55, 0.45, 0.08, 0.06, 0.7)
    canvas.disc(0.62, 0.5, 0.54, 0.37, 0.7)
    canvas.disc((0.14, 0.17, 0.22), 0.5, 0.54, 0.28, 0.7)
    return canvas.finished()


def _basin(_: Random) -> Image.Image:
    canvas = Canvas(0.95)
    for radius, shade in ((0.49, 0.6), (0.43, 0.7), (0.33, 0.78), (0.04, 0.25)):
        canvas.disc(shade, 0.5, 0.5, radius)
    return canvas.finished()


def _dial(_: Random) -> Image.Image:
    canvas = Canvas(0.3)
    canvas.disc(0.97, 0.5, 0.5, 0.49)
    canvas.polygon(0.1, 0.46, 0.54, 0.5, 0.1, 0.54, 0.54)
    canvas.polygon(0.1, 0.46, 0.52, 0.76, 0.66, 0.5, 0.45)
    return canvas.finished()


def _glass(top: Colour, bottom: Colour, glint: Colour) -> Image.Image:
    canvas = Canvas(0.0)
    canvas.fade(top, bottom)
    canvas.polygon(glint, 0.45, 0, 0.68, 0, 0.33, 1, 0.1, 1)
    return canvas.finished()


def _fire(rng: Random) -> Image.Image:
    canvas = Canvas(0.07)
    for ink, tallest in (((0.85, 0.3, 0.08), 0.25), ((1.0, 0.75, 0.25), 0.55)):
        for x in (0.3, 0.43, 0.57, 0.7):
            canvas.polygon(ink, x - 0.1, 0.88, x, tallest + rng.uniform(0, 0.25), x + 0.1, 0.88)
    canvas.box((0.3, 0.19, 0.12), 0.15, 0.86, 0.85, 0.96)
    return canvas.finished()


def _leaf(_: Random) -> Image.Image:
    canvas = Canvas(0.0)
    canvas.fade((0.72, 0.72, 0.72), (1.0, 1.0, 1.0))
    canvas.box(1.0, 0.47, 0, 0.53, 1)
    return canvas.finished()


PICTURES: dict[str, Callable[[Random], Image.Image]] = {
    "art": _art,
    "programme": _programme,
    "view": _view,
    "rug": _rug,
    "books": _books,
    "cupboard": lambda _: _cupboard(0.91),
    "cupboard_left": lambda _: _cupboard(0.09),
    "drawer": _drawer,
    "door": _door,
    "oven": _oven,
    "hob": _hob,
    "washer": _washer,
    "basin": _basin,
    "dial": _dial,
    "mirror": lambda _: _glass((0.8, 0.87, 0.9), (0.6, 0.68, 0.73), (0.82, 0.88, 0.92)),
    "dark_screen": lambda _: _glass((0.15, 0.17, 0.21), (0.05, 0.05, 0.07), (0.17, 0.19, 0.23)),
    "fire": _fire,
    "leaf": _leaf,
}
