"""Colours and finishes. Every category draws on one list of colours, so that none is known by colour alone."""

from random import Random

from .shapes import Colour, Finish


def _colours(codes: str) -> list[Colour]:
    return [(red / 255, green / 255, blue / 255) for red, green, blue in map(bytes.fromhex, codes.split())]


FOLIAGE = _colours("4c8a3c 3a7444 6fa047 2f6b4f 86a85a 5c8f6c")
AUTUMN_FOLIAGE = _colours("8c3f4c b5653a b3ab52 6d4a73 93aaa5 a8845a")
NEUTRALS = _colours("f5f3ee f0e8d8 d9d6d0 a9abad 74777d 45474d 2c2d31 c9b598 94735a")
ACCENTS = _colours("34507c 5585b5 9cc0d8 2f7f86 a83c38 d9a93f e0a6a4 c97b4a")
COLOURS = NEUTRALS + ACCENTS + FOLIAGE[:3] + AUTUMN_FOLIAGE[:5]
WOODS = _colours("e2c396 cfa470 b5834f 96633c 74492f 54382a b9a894 a8603c")
WALL_WHITES = _colours("f5f3ee f3e9d2 e4e6e6 e6dac4 dde6ec")
WHITE: Colour = (0.97, 0.96, 0.94)

GLOSS_WHITE = Finish("plain", WHITE)
STEEL = Finish("plain", (0.72, 0.74, 0.77))
BLACK = Finish("plain", (0.12, 0.12, 0.13))
LAMPLIGHT = Finish("plain", (1.0, 0.95, 0.8), glows=True)


def mixed(colour: Colour, other: Colour, share: float) -> Colour:
    red, green, blue = (a + (b - a) * share for a, b in zip(colour, other, strict=True))
    return red, green, blue


def shaded(finish: Finish, factor: float) -> Finish:
    return finish._replace(colour=mixed((0.0, 0.0, 0.0), finish.colour, factor))


def colour(rng: Random, choices: list[Colour] = COLOURS) -> Colour:
    return mixed(rng.choice(choices), (rng.random(), rng.random(), rng.random()), 0.08)


def pastel(rng: Random) -> Colour:
    return mixed(colour(rng), WHITE, rng.uniform(0.45, 0.85))


def paint(rng: Random) -> Finish:
    return Finish("plain", colour(rng))


def wood(rng: Random) -> Finish:
    return Finish("wood", colour(rng, WOODS), 0.9)


def joinery(rng: Random) -> Finish:
    """What cupboards, tables and frames are made of."""
    return rng.choice([wood(rng), wood(rng), paint(rng), GLOSS_WHITE])


def metal(rng: Random) -> Finish:
    return rng.choice([STEEL, BLACK, Finish("plain", (0.78, 0.64, 0.36))])


def fabric(rng: Random, patterned: float = 0.25) -> Finish:
    if rng.random() < patterned:
        return Finish(rng.choice(["stripes", "checks", "motif"]), colour(rng), rng.uniform(0.35, 0.6))
    return Finish("weave", colour(rng), 0.4)


def ceramic(rng: Random) -> Finish:
    """A bathroom suite."""
    return GLOSS_WHITE if rng.random() < 0.25 else Finish("plain", mixed(colour(rng), WHITE, rng.uniform(0.05, 0.3)))


def image(rng: Random, subject: str, variants: int, glows: bool = False) -> Finish:
    """One of the house's own pictures of a subject."""
    return Finish(f"{subject}/{rng.randrange(variants)}", glows=glows)


def tiles(rng: Random) -> Finish:
    return Finish(rng.choice(["tiles", "tiles", "bricks"]), pastel(rng), rng.uniform(0.7, 1.2))


def flooring(rng: Random, room: str, boards: Finish) -> Finish:
    """Most dry rooms share the house's `boards`."""
    tiled = Finish(rng.choice(["tiles", "tiles", "chequers"]), mixed(colour(rng), WHITE, 0.45), rng.uniform(1.2, 2.0))
    carpet = Finish("carpet", mixed(colour(rng), (0.75, 0.72, 0.66), 0.55), 0.8)
    if room in ("bathroom", "en-suite", "laundry room"):
        return tiled
    if room == "kitchen":
        return rng.choice([tiled, tiled, boards])
    if room in ("bedroom", "office"):
        return rng.choice([carpet, boards, floorboards(rng)])
    return rng.choice([boards, boards, boards, boards, floorboards(rng), carpet])


def floorboards(rng: Random) -> Finish:
    return Finish(rng.choice(["planks", "planks", "parquet"]), colour(rng, WOODS[:5] + WOODS[6:]), 1.8)


def wall_finishes(rng: Random, room: str) -> list[Finish]:
    """One for each wall; often one of them stands out."""
    plain = Finish("plaster", rng.choice([pastel(rng), pastel(rng), colour(rng, WALL_WHITES)]), 2.0)
    bold = mixed(colour(rng), WHITE, 0.3)
    feature = rng.choice(
        [
            plain,
            Finish("plaster", bold, 2.0),
            Finish(rng.choice(["stripes", "motif"]), pastel(rng), 0.9),
            Finish(rng.choice(["motif", "bricks"]), bold, 0.9),
        ]
    )
    if room in ("bathroom", "en-suite"):
        feature = tiles(rng)
        plain = rng.choice([plain, feature])
    return rng.sample([feature, plain, plain, plain], 4)
