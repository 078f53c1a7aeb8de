"""Floor plans. Rooms are added one by one, each where it makes the house most compact.

Rectangles run along the walls' centre lines, on a 10 cm grid.
"""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from .space import TOUCH, Pose, Rect, Wall, enclosing, walls_of

FEWEST_ROOMS, MOST_ROOMS = 3, 12
WALL_THICKNESS = 0.1
CEILING = 2.6
DOOR_HEIGHT = 2.05

# Recast climbs one 20 cm voxel at a time, so each riser is exactly one voxel.
RISER, TREAD, RISERS = 0.2, 0.25, 14
STOREY = RISER * RISERS
STAIR_WIDTH = 1.15
STAIR_RUN = TREAD * (RISERS - 1)
STAIR_APPROACH = 1.45

DOOR_WIDTH = 1.0
DOOR_MARGIN = 0.2
PLACEMENTS_TRIED = 90


class RoomType(NamedTuple):
    short: tuple[float, float]
    long: tuple[float, float]
    entered_from: tuple[str, ...]


PASSAGES = ("hallway", "landing")
SHARED_ROOMS = ("living room", "kitchen", "dining room", "hallway")
ROOM_TYPES = {
    "living room": RoomType((3.9, 5.0), (4.8, 6.4), PASSAGES),
    "kitchen": RoomType((3.0, 4.0), (3.6, 5.0), ("living room", *PASSAGES)),
    "dining room": RoomType((3.6, 4.2), (4.0, 5.0), ("kitchen", "living room")),
    "bedroom": RoomType((3.3, 4.2), (3.7, 4.9), PASSAGES),
    "bathroom": RoomType((2.2, 2.8), (2.7, 3.5), PASSAGES),
    "en-suite": RoomType((2.1, 2.5), (2.5, 3.1), ("bedroom",)),
    "office": RoomType((2.8, 3.5), (3.2, 4.2), ("living room", *PASSAGES)),
    "laundry room": RoomType((2.1, 2.5), (2.4, 3.0), ("kitchen", *PASSAGES)),
    "hallway": RoomType((1.5, 1.8), (4.0, 6.0), PASSAGES),
}


@dataclass(frozen=True)
class Room:
    kind: str
    rect: Rect
    floor: int

    @property
    def inside(self) -> Rect:
        return self.rect.grown(-WALL_THICKNESS / 2)

    @property
    def level(self) -> float:
        return self.floor * STOREY

    @property
    def walls(self) -> list[Wall]:
        return [wall._replace(pose=wall.pose._replace(y=self.level)) for wall in walls_of(self.inside)]


class Door(NamedTuple):
    rooms: tuple[Room, Room]
    rect: Rect
    """The opening, through the thickness of the wall."""


class Stairs(NamedTuple):
    """A straight flight along a wall of the hallway, up to the landing above it."""

    hallway: Room
    landing: Room
    pose: Pose
    """The middle of the lowest riser. The flight climbs along local +z."""
    open_side: int
    """The sign of local x on the side away from the wall."""

    def footprint(self, approach: float = 0.0) -> Rect:
        return self.pose.rect(Rect(-STAIR_WIDTH / 2, -approach, STAIR_WIDTH / 2, STAIR_RUN + approach))


@dataclass
class Plan:
    rooms: list[Room] = field(default_factory=list)
    doors: list[Door] = field(default_factory=list)
    stairs: Stairs | None = None

    def doors_of(self, room: Room) -> list[Door]:
        return [door for door in self.doors if room in door.rooms]

    def stairs_in(self, room: Room) -> Stairs | None:
        return self.stairs if self.stairs and room in (self.stairs.hallway, self.stairs.landing) else None

    def on_floor(self, floor: int) -> list[Room]:
        return [room for room in self.rooms if room.floor == floor]


def choose_rooms(rng: Random, count: int) -> list[list[str]]:
    """The kinds of room on each floor; passages count as rooms. A floor's first room is its hub."""
    if count < 5:
        return [["living room", "bedroom", "bathroom", "kitchen"][:count]]
    # Six sizes in ten are large enough, so a quarter of all houses have stairs.
    if count >= 7 and rng.random() < 0.42:
        ground, upper = ["hallway", "living room", "kitchen"], ["landing", "bedroom", "bathroom"]
        extras = [(upper, "bedroom"), (ground, "dining room"), (ground, "bathroom"), (upper, "office")]
        extras += [(ground, "laundry room"), (upper, "bedroom"), (ground, "office"), (upper, "en-suite")]
        floors = [ground, upper]
    else:
        ground = ["hallway", "living room", "kitchen", "bedroom", "bathroom"]
        if count >= 10:
            ground.insert(1, "hallway")
        kinds = ["bedroom", "dining room", "office", "en-suite", "bedroom", "laundry room", "bathroom"]
        extras = [(ground, kind) for kind in kinds]
        floors = [ground]
    missing = count - sum(map(len, floors))
    for index in sorted(rng.sample(range(min(missing + 2, len(extras))), missing)):
        floor, kind = extras[index]
        floor.append(kind)
    return floors


def draw_plan(rng: Random, floors: list[list[str]]) -> Plan | None:
    """Lay the rooms out and join them by doors. None if one of them found no place."""
    plan = _hubs(rng, floors)
    for floor, kinds in enumerate(floors):
        if not all(_attach(rng, plan, kind, floor) for kind in kinds[1:]):
            return None
    shared = [room for room in plan.on_floor(0) if room.kind in SHARED_ROOMS]
    for index, room in enumerate(shared):
        for other in shared[:index]:
            joined = any(other in door.rooms for door in plan.doors_of(room))
            if not joined and rng.random() < 0.6 and (door := _door_between(rng, plan, other, room)):
                plan.doors.append(door)
    return plan


def _on_grid(rect: Rect) -> Rect:
    return Rect(*(round(edge, 1) for edge in rect))


def _hubs(rng: Random, floors: list[list[str]]) -> Plan:
    kind = floors[0][0]
    if len(floors) == 2:
        short, long = rng.uniform(2.6, 2.9), STAIR_RUN + 2 * STAIR_APPROACH + rng.uniform(0.15, 1.0)
    elif kind == "hallway":
        short, long = rng.uniform(1.5, 2.0), min(len(floors[0]), 8) * rng.uniform(0.8, 1.1)
    else:
        short, long = rng.uniform(4.4, 5.2), rng.uniform(5.4, 6.6)
    rect = _on_grid(Rect(0, 0, *rng.sample([short, long], 2)))
    plan = Plan([Room(kinds[0], rect, floor) for floor, kinds in enumerate(floors)])
    if len(floors) == 2:
        hallway, landing = plan.rooms
        wall = rng.choice([wall for wall in hallway.walls if wall.length > wall.reach])
        side = rng.choice([-1, 1])
        start = STAIR_APPROACH if side < 0 else wall.length - STAIR_APPROACH
        plan.stairs = Stairs(hallway, landing, wall.pose.then(Pose(start, STAIR_WIDTH / 2, -90 * side)), side)
    return plan


def _attach(rng: Random, plan: Plan, kind: str, floor: int) -> bool:
    neighbours = plan.on_floor(floor)
    parents = [room for room in neighbours if room.kind in ROOM_TYPES[kind].entered_from] or neighbours[:1]
    options = []
    for _ in range(PLACEMENTS_TRIED):
        parent = rng.choice(parents)
        room = Room(kind, _beside(rng, parent, kind, plan.rooms), floor)
        if not any(room.rect.overlaps(other.rect) for other in neighbours) and (
            door := _door_between(rng, plan, parent, room)
        ):
            options.append((_compactness(plan, room) + rng.uniform(0, 0.1), door))
    if not options:
        return False
    _, door = max(options, key=lambda option: option[0])
    plan.rooms.append(door.rooms[1])
    plan.doors.append(door)
    return True


def _beside(rng: Random, parent: Room, kind: str, rooms: list[Room]) -> Rect:
    """A rectangle against one of the parent's walls, lined up with other walls where they are near."""
    sizes = [rng.uniform(*ROOM_TYPES[kind].short), rng.uniform(*ROOM_TYPES[kind].long)]
    along, away = sizes if kind == "hallway" else rng.sample(sizes, 2)
    wall = rng.choice(walls_of(parent.rect))
    to_wall = wall.pose.inverse()
    others = [to_wall.rect(room.rect) for room in rooms]
    edges = [edge for other in others for edge in (other.x0, other.x1)]

    def lined_up(value: float, lines: list[float], within: float) -> float:
        nearest = min(lines, key=lambda line: abs(line - value))
        return nearest if abs(nearest - value) < within else value

    start = rng.uniform(1.4 - along, wall.length - 1.4)
    start += min((edge - end for edge in edges for end in (start, start + along)), key=abs)
    stretch = 0.1 if kind == "hallway" else 0.3
    left, right = lined_up(start, edges, stretch), lined_up(start + along, edges, stretch)
    back = lined_up(-away, [other.z0 for other in others], stretch)
    return _on_grid(wall.pose.rect(Rect(left, back, right, 0.0)))


def _compactness(plan: Plan, room: Room) -> float:
    """High for a room that shares its walls, adds little to the outline and, upstairs, stands on others."""
    rect, rects = room.rect, [other.rect for other in plan.on_floor(room.floor)]
    contacts = [rect.meet(other) for other in rects if rect.gap(other) < TOUCH]
    shared = sum(contact.width + contact.depth for contact in contacts)
    before, after = enclosing(rects), enclosing([*rects, rect])
    growth = after.width + after.depth - before.width - before.depth
    below = [rect.meet(other.rect) for other in plan.on_floor(room.floor - 1) if rect.overlaps(other.rect)]
    supported = sum(part.width * part.depth for part in below) / (rect.width * rect.depth)
    # Rounded, since `sum` adds floats differently from Python 3.12 on.
    return round((shared - 0.4 * growth) / (rect.width + rect.depth) + 2 * supported, 6)


def _door_between(rng: Random, plan: Plan, first: Room, second: Room) -> Door | None:
    common = first.rect.meet(second.rect)
    free = round(max(common.width, common.depth) - 2 * DOOR_MARGIN, 1)
    if first.rect.gap(second.rect) > TOUCH or free < DOOR_WIDTH:
        return None
    width = DOOR_WIDTH
    if first.kind in SHARED_ROOMS and second.kind in SHARED_ROOMS:
        width = min(free, rng.choice([1.0, 1.2, 1.5, 1.8]))
    # Mostly by a corner, which leaves the rest of the wall to furniture.
    start = DOOR_MARGIN + round((free - width) * rng.choice([0.0, 1.0, rng.random()]), 1)
    half = WALL_THICKNESS / 2
    if common.width > common.depth:
        rect = Rect(common.x0 + start, common.z0 - half, common.x0 + start + width, common.z0 + half)
    else:
        rect = Rect(common.x0 - half, common.z0 + start, common.x0 + half, common.z0 + start + width)
    if plan.stairs and rect.overlaps(plan.stairs.footprint().grown(0.15)):
        return None
    return Door((first, second), rect)
