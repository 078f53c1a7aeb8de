"""A contact sheet of houses: each from above, and each of the six categories as an agent sees it.

Shapes: N cameras, H x W pixels.
"""

import math
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from ovrl.pictures import contact_sheet
from ovrl.sim.backend import IMAGENAV_BODY, IMAGENAV_CAMERA, Backend, Camera, SimName, open_backend

from .house import House, design_house
from .space import enclosing
from .splits import Entry
from .targets import CATEGORIES

GLIMPSE = Camera(32, 32, IMAGENAV_CAMERA.hfov)
OVERHEAD = Camera(IMAGENAV_CAMERA.width, IMAGENAV_CAMERA.height, 30.0)
PITCH = math.radians(-15)
WANTED_SHARE = {"bed": 0.2, "sofa": 0.16}
"""How much of a frame a category should fill; the small ones fill a twentieth."""


def house_sheet(root: Path, entries: list[Entry], sim: SimName = "embedded") -> Image.Image:
    """One row a house."""
    pictures, captions = [], []
    with closing(open_backend(sim, cache=False)) as backend:
        for entry in entries:
            house, scene = design_house(entry.seed), root / entry.scene
            pictures += [overhead_view(backend, scene, house), *category_views(backend, scene, house)]
            captions += [f"{entry.split} {entry.number:05}", *CATEGORIES]
    return contact_sheet(pictures, columns=1 + len(CATEGORIES), captions=captions)


def overhead_view(backend: Backend, scene: Path, house: House, camera: Camera = OVERHEAD) -> np.ndarray:
    """Ceilings face down, so from above they are culled."""
    outline = enclosing([room.rect for room in house.plan.rooms])
    height = (
        house.plan.rooms[-1].level
        + 2
        + 0.5 * max(outline.width, outline.depth) / math.tan(math.radians(camera.hfov / 2))
    )
    x, z = outline.centre
    return backend.render([scene], [[x, height, z]], [0.0], [-math.pi / 2], camera).rgb[0].numpy()


def category_views(backend: Backend, scene: Path, house: House, camera: Camera = IMAGENAV_CAMERA) -> np.ndarray:
    """A frame [H, W, 3] for each category, from a place before its first instance where an agent can stand."""
    pathfinder, eyes, yaws = backend.pathfinder(scene, IMAGENAV_BODY), [], []
    for category in CATEGORIES:
        number, (placed, room) = next(
            (number, item) for number, item in enumerate(house.items, 1) if item.placed.piece.category == category
        )
        level, (x, z) = house.plan.rooms[room].level, placed.rect.centre
        offsets = [
            (side * ahead, placed.piece.depth + ahead) for ahead in (0.9, 1.3, 1.8) for side in (-1.0, -0.5, 0.5, 1.0)
        ]
        spots = [placed.pose.point(*offset) for offset in offsets]
        eyes_N3 = pathfinder.snap([(spot[0], level, spot[1]) for spot in spots])
        eyes_N3 = eyes_N3[np.abs(eyes_N3[:, 1] - level) < 0.3] + np.array([0.0, IMAGENAV_BODY.eye_height, 0.0])
        yaws_N, count = np.arctan2(eyes_N3[:, 0] - x, eyes_N3[:, 2] - z), len(eyes_N3)
        ids_NHW = backend.render([scene] * count, eyes_N3, yaws_N, [PITCH] * count, GLIMPSE, semantic=True).semantic
        assert ids_NHW is not None
        best = np.abs((ids_NHW.numpy() == number).mean((1, 2)) - WANTED_SHARE.get(category, 0.05)).argmin()
        eyes.append(eyes_N3[best])
        yaws.append(yaws_N[best])
    return backend.render([scene] * len(eyes), np.array(eyes), yaws, [PITCH] * len(eyes), camera).rgb.numpy()
