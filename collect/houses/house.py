"""From a seed to a lit and labelled triangle mesh, in Habitat's world frame.

Shapes: V vertices, F triangles.
"""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError

from . import palette
from .furnishing import furnish
from .lighting import illuminate
from .plan import FEWEST_ROOMS, MOST_ROOMS, Plan, Room, choose_rooms, draw_plan
from .shapes import Faces, Finish, Placed
from .shell import build_shell, foundation
from .space import Floats

VERTICES_PER_METRE = 2048
"""Positions are multiples of its reciprocal, which float32 holds exactly."""


class Item(NamedTuple):
    """A labelled instance: a piece of furniture, a wall, a floor or a ceiling."""

    placed: Placed
    room: int


@dataclass(frozen=True)
class House:
    seed: int
    plan: Plan
    items: list[Item]
    """Item i has the instance id i + 1."""
    warmths: list[float]
    """The tint of each room's lamps."""


class Surfaces(NamedTuple):
    positions_V3: Floats
    uvs_V2: Floats
    colours_V3: Floats
    """Paint times light, from 0 to 1; it multiplies the texture."""
    instances_V: NDArray[np.int64]
    faces_F3: Faces
    textures_F: NDArray[np.str_]


def design_house(seed: int, rooms: int | None = None) -> House:
    """Plan and furnish a house with all six ObjectNav categories. By default the seed picks the number of rooms."""
    if rooms is not None and not FEWEST_ROOMS <= rooms <= MOST_ROOMS:
        raise OvrlError(f"A house cannot have {rooms} rooms; ask for {FEWEST_ROOMS} to {MOST_ROOMS}.")
    rng = Random(f"house {seed}")
    floors = choose_rooms(rng, rooms or rng.randint(FEWEST_ROOMS, MOST_ROOMS))
    while True:
        plan = draw_plan(rng, floors)
        if plan and (items := _fit_out(rng, plan)):
            return House(seed, plan, items, [rng.random() for _ in plan.rooms])


def _fit_out(rng: Random, plan: Plan) -> list[Item] | None:
    trim = rng.choice(
        [palette.GLOSS_WHITE, palette.GLOSS_WHITE, Finish("wood", palette.colour(rng, palette.WOODS[:3]))]
    )
    boards, items = palette.floorboards(rng), []
    for index, room in enumerate(plan.rooms):
        contents = furnish(rng, plan, room, trim)
        if contents is None:
            return None
        items += [Item(placed, index) for placed in build_shell(rng, plan, room, trim, boards) + contents]
    return [*items, Item(foundation(plan), 0)]


def build_surfaces(house: House) -> Surfaces:
    rooms = [_room_surfaces(house, index, room) for index, room in enumerate(house.plan.rooms)]
    offsets = np.cumsum([0] + [len(room.positions_V3) for room in rooms[:-1]])
    rooms = [room._replace(faces_F3=room.faces_F3 + offset) for room, offset in zip(rooms, offsets, strict=True)]
    return Surfaces(*map(np.concatenate, zip(*rooms, strict=True)))


def _room_surfaces(house: House, index: int, room: Room) -> Surfaces:
    contents = {number: item.placed for number, item in enumerate(house.items, 1) if item.room == index}
    positions, normals, instances, parts = [], [], [], []
    for number, (piece, pose) in contents.items():
        positions.append(pose.move(np.concatenate([part.positions_V3 for part in piece.parts])))
        normals.append(pose.turn(np.concatenate([part.normals_V3 for part in piece.parts])))
        instances.append(np.full(len(positions[-1]), number))
        parts += piece.parts
    positions_V3 = np.round(np.concatenate(positions) * VERTICES_PER_METRE) / VERTICES_PER_METRE
    sizes = [len(part.positions_V3) for part in parts]
    light = illuminate(room, list(contents.values()), house.warmths[index], positions_V3, np.concatenate(normals))
    light[np.repeat([part.finish.glows for part in parts], sizes)] = 1.0
    starts = np.cumsum([0, *sizes[:-1]])
    return Surfaces(
        positions_V3,
        np.concatenate([part.uvs_V2 for part in parts]),
        np.minimum(np.repeat([part.finish.colour for part in parts], sizes, axis=0) * light, 1.0),
        np.concatenate(instances),
        np.concatenate([part.faces_F3 + start for part, start in zip(parts, starts, strict=True)]),
        np.repeat([part.finish.texture for part in parts], [len(part.faces_F3) for part in parts]),
    )
