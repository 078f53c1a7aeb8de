"""What goes into each kind of room. A recipe returns False if the room's essentials did not fit."""

from collections.abc import Callable
from random import Random

from . import fittings, furniture, palette, targets
from .layout import OFF_WALL, WALKWAY, Layout
from .plan import CEILING, DOOR_WIDTH, PASSAGES, STAIR_WIDTH, Plan, Room
from .shapes import Finish, Group, Piece, Placed
from .space import Pose, Rect, centred, divided, enclosing

ATTEMPTS = 4


def furnish(rng: Random, plan: Plan, room: Room, trim: Finish) -> list[Placed] | None:
    """Everything in the room but its shell, or None if the room cannot serve its purpose."""
    for _ in range(ATTEMPTS):
        layout = Layout(rng, plan, room)
        if RECIPES[room.kind](rng, layout, trim):
            _open_doors(layout, trim)
            _decorate(rng, layout)
            return layout.placed
    return None


def _living_room(rng: Random, layout: Layout, trim: Finish) -> bool:
    if not _sofa_facing_television(rng, layout):
        return False
    _windows(rng, layout, trim, 2, rng.uniform(1.3, 2.0))
    # This room has the chair and the plant that every house must have.
    if not (layout.against_wall([Placed(targets.armchair(rng), _askew(rng))], 0.4) and _plant(rng, layout)):
        return False
    if rng.random() < 0.3:
        layout.against_wall(_adorned(rng, furniture.fireplace(rng)), WALKWAY, cornered=0.0)
    layout.against_wall([Placed(furniture.bookshelf(rng))], 0.6)
    layout.against_wall([Placed(furniture.lamp(rng, 1.6))], cornered=0.8)
    _sideboard(rng, layout, 0.7)
    layout.against_wall([Placed(furniture.ottoman(rng))])
    _plant(rng, layout, 0.3)
    return True


def _sofa_facing_television(rng: Random, layout: Layout) -> bool:
    sofa, width = targets.sofa(rng), rng.uniform(1.0, 1.5)
    stand = furniture.cabinet(rng, "tv stand", width + rng.uniform(0.1, 0.4), rng.uniform(0.45, 0.62))
    if rng.random() < 0.7:
        screen = furniture.topped(rng, stand, targets.television(rng, width))
    else:
        screen = [Placed(stand), Placed(targets.television(rng, width, stand=False), Pose(y=0.9))]
    table = furniture.table(rng, "coffee table", rng.uniform(0.8, 1.15), 0.55, 0.42, pedestal=rng.random() < 0.3)
    coffee, rug = _adorned(rng, table), furniture.rug(rng, sofa.width + 0.2, 1.7)
    for wall in rng.sample(layout.walls, 4):
        # In a deep room the sofa stands free, with a way behind it.
        back = wall.reach - 2 * OFF_WALL if wall.reach < 4.5 else 3.55
        front = back - sofa.depth
        group = [*screen, Placed(sofa, Pose(0, back, 180)), Placed(rug, Pose(0, front + 0.2, 180))]
        group += [member.at(Pose(0, front - 0.35, 180)) for member in coffee]
        extent, view = enclosing([member.rect for member in group]), Rect(-0.9, 0.5, 0.9, front)
        if any(layout.add(group, pose.then(Pose(z=OFF_WALL)), view) for pose in layout.wall_spots(extent, [wall], 0.1)):
            return True
    return False


def _bedroom(rng: Random, layout: Layout, trim: Finish) -> bool:
    bed, stand = targets.bed(rng), furniture.cabinet(rng, "nightstand", 0.42, 0.55, 0.38)
    group, bedside = [Placed(bed)], furniture.topped(rng, stand, furniture.lamp(rng, 0.45))
    for side in rng.sample([-1, 1], 1 if bed.width < 1.3 else rng.choice([1, 2, 2])):
        group += [member.at(Pose(side * (bed.width + stand.width + 0.06) / 2)) for member in bedside]
    if rng.random() < 0.5:
        group.append(Placed(furniture.rug(rng, bed.width + 0.7, 1.5), Pose(z=1.1)))
    if not layout.against_wall(group, cornered=0.7 if bed.width < 1.3 else 0.1):
        return False
    _windows(rng, layout, trim, rng.choice([1, 1, 2]), rng.uniform(1.0, 1.6))
    wardrobe = furniture.cabinet(rng, "wardrobe", rng.uniform(0.95, 1.8), rng.uniform(1.9, 2.2), 0.56)
    layout.against_wall([Placed(wardrobe)], 0.6, cornered=0.7)
    dresser = furniture.cabinet(rng, "dresser", rng.uniform(0.85, 1.3), rng.uniform(0.75, 1.0))
    if rng.random() < 0.2:
        layout.against_wall(furniture.topped(rng, dresser, targets.television(rng, 0.8)), WALKWAY)
    else:
        layout.against_wall(_adorned(rng, dresser), 0.6)
    if rng.random() < 0.3:
        _desk(rng, layout, monitor=False)
    elif rng.random() < 0.25:
        layout.against_wall([Placed(targets.armchair(rng), _askew(rng))], 0.4, cornered=0.8)
    _plant(rng, layout, 0.2)
    layout.against_wall([Placed(rng.choice([furniture.basket, furniture.ottoman])(rng))], cornered=0.7)
    if rng.random() < 0.4:
        layout.hang([Placed(furniture.mirror(rng, 0.5, (0.45, 1.85)))])
    return True


def _bathroom(rng: Random, layout: Layout, trim: Finish) -> bool:
    china = palette.ceramic(rng)
    tub = layout.room.kind == "bathroom" and rng.random() < 0.75
    layout.against_wall([Placed(fittings.bathtub(rng, china) if tub else fittings.shower(rng))], cornered=1.0)
    if not layout.against_wall([Placed(targets.toilet(rng, china))], WALKWAY, cornered=0.0):
        return False
    if not layout.against_wall(fittings.washbasin(rng, china), 0.6, cornered=0.2):
        return False
    _windows(rng, layout, trim, 1, 0.7, dressed=False)
    layout.hang([Placed(fittings.towel(rng))], margin=0.05)
    layout.against_wall([Placed(furniture.basket(rng))], cornered=0.8)
    layout.in_middle([Placed(furniture.rug(rng, 0.8, 0.5))])
    return True


def _kitchen(rng: Random, layout: Layout, trim: Finish) -> bool:
    body, top = palette.joinery(rng), rng.choice([palette.wood(rng), Finish("stone", palette.colour(rng), 0.7)])
    units = ["cabinet", "stove", "cabinet", "sink", "cabinet", "cabinet"][: rng.randint(4, 6)]
    if not layout.against_wall(fittings.kitchen_run(rng, body, top, units[:: rng.choice([-1, 1])]), WALKWAY, 0.9):
        return False
    if not layout.against_wall([Placed(fittings.refrigerator(rng))], WALKWAY, cornered=0.6):
        return False
    _windows(rng, layout, trim, 1, rng.uniform(1.0, 1.5), dressed=False)
    if rng.random() < 0.75:
        breakfast = _dining_set(rng, 1)
        if not layout.in_middle(breakfast):
            layout.against_wall([member.at(Pose(degrees=90)) for member in breakfast], cornered=0.6)
    layout.against_wall(fittings.kitchen_run(rng, body, top, ["cabinet"] * rng.randint(2, 3)), WALKWAY, 0.7)
    layout.against_wall([Placed(furniture.basket(rng))], cornered=0.6)
    _sideboard(rng, layout, 0.4)
    _plant(rng, layout, 0.15)
    return True


def _dining_room(rng: Random, layout: Layout, trim: Finish) -> bool:
    if not layout.in_middle(_dining_set(rng, rng.choice([2, 2, 3]))):
        return False
    _windows(rng, layout, trim, 2, rng.uniform(1.2, 1.8))
    _sideboard(rng, layout, 1.0)
    layout.against_wall([Placed(furniture.cabinet(rng, "cabinet", 0.95, 1.9))], 0.5, cornered=0.7)
    _plant(rng, layout, 0.5)
    layout.against_wall([Placed(furniture.lamp(rng, 1.6))], cornered=1.0)
    return True


def _dining_set(rng: Random, chairs_a_side: int) -> Group:
    width = 0.25 + 0.58 * chairs_a_side
    table = furniture.table(rng, "table", width, 0.85, 0.75, pedestal=chairs_a_side < 3 and rng.random() < 0.3)
    group, chair = _adorned(rng, table), targets.dining_chair(rng)
    for left, right in divided(centred(width - 0.2), chairs_a_side):
        for z, degrees in ((-0.34, 0), (0.85 + 0.34, 180)):
            group.append(Placed(chair, Pose((left + right) / 2, z, degrees + rng.randint(-6, 6))))
    return group


def _office(rng: Random, layout: Layout, trim: Finish) -> bool:
    if not _desk(rng, layout, monitor=rng.random() < 0.8):
        return False
    _windows(rng, layout, trim, 1, rng.uniform(1.0, 1.6))
    if rng.random() < 0.3:
        layout.against_wall([Placed(targets.sofa(rng))], WALKWAY)
    for _ in range(2):
        layout.against_wall([Placed(furniture.bookshelf(rng))], 0.6)
    _sideboard(rng, layout, 0.6)
    _plant(rng, layout, 0.4)
    layout.against_wall([Placed(furniture.basket(rng))], cornered=0.7)
    layout.in_middle([Placed(furniture.rug(rng, 1.5, 1.1))])
    return True


def _desk(rng: Random, layout: Layout, monitor: bool) -> bool:
    desk = furniture.table(rng, "desk", rng.uniform(1.2, 1.5), 0.6, 0.75)
    things = [targets.television(rng, 0.6) if monitor else furniture.ornament(rng), furniture.lamp(rng, 0.45)]
    chair = rng.choice([targets.office_chair, targets.office_chair, targets.dining_chair])(rng)
    seat = Placed(chair, Pose(rng.uniform(0.0, 0.25), 1.0, 180 + rng.randint(-25, 25)))
    return layout.against_wall([*furniture.topped(rng, desk, *things), seat]) is not None


def _laundry_room(rng: Random, layout: Layout, trim: Finish) -> bool:
    machine = fittings.washing_machine(rng)
    if not layout.against_wall([Placed(machine, Pose(0.62 * i)) for i in range(rng.randint(1, 2))], WALKWAY, 0.8):
        return False
    _windows(rng, layout, trim, 1, 0.7, dressed=False)
    layout.against_wall([Placed(furniture.cabinet(rng, "cabinet", 0.9, 1.9))], 0.6, cornered=0.8)
    layout.against_wall([Placed(furniture.basket(rng))])
    layout.hang([Placed(fittings.towel(rng))])
    return True


def _passage(rng: Random, layout: Layout, trim: Finish) -> bool:
    if layout.room == layout.plan.rooms[0]:
        entrance = fittings.door_leaf(palette.paint(rng), 1.0)
        for pose in layout.wall_spots(entrance.bounds[0].grown(0.1), layout.walls, cornered=0.3):
            if layout.faces_outdoors(pose, 1.0) and layout.add([Placed(entrance)], pose, Rect(-0.5, 0.05, 0.5, 0.9)):
                break
        layout.hang([Placed(furniture.coats(rng))])
    _windows(rng, layout, trim, 1, 0.9, dressed=False)
    layout.against_wall(_adorned(rng, furniture.table(rng, "table", 0.9, 0.3, 0.8)), 0.95, cornered=0.2)
    _plant(rng, layout, 0.25)
    wall = max(layout.walls, key=lambda wall: wall.length)
    if rng.random() < 0.6:
        runner = furniture.rug(rng, wall.length * 0.6, 0.8)
        layout.add([Placed(runner)], wall.pose.then(Pose(wall.length / 2, wall.reach / 2 - 0.4)))
    return True


def _askew(rng: Random) -> Pose:
    return Pose(degrees=rng.randint(-20, 20))


def _adorned(rng: Random, base: Piece) -> Group:
    return furniture.topped(rng, base, *(furniture.ornament(rng) for _ in range(1 + (base.width > 1.1))))


def _plant(rng: Random, layout: Layout, chance: float = 1.0) -> bool:
    return rng.random() < chance and layout.against_wall([Placed(targets.plant(rng))], cornered=0.7) is not None


def _sideboard(rng: Random, layout: Layout, chance: float) -> None:
    if rng.random() < chance:
        layout.against_wall(_adorned(rng, furniture.cabinet(rng, "cabinet", rng.uniform(0.9, 1.6), 0.82)), 0.5)


def _windows(rng: Random, layout: Layout, trim: Finish, count: int, width: float, dressed: bool = True) -> None:
    group = [Placed(fittings.window(rng, width, trim))]
    if dressed and rng.random() < 0.75:
        group.append(Placed(fittings.curtains(rng, width)))
    extent = enclosing([member.rect for member in group])
    light, below = Rect(extent.x0 - 0.05, 0.0, extent.x1 + 0.05, 0.6), Rect(-width / 2, 0.0, width / 2, 0.1)
    heights = (fittings.SILL - 0.03, CEILING)
    for pose in layout.wall_spots(light, layout.walls, cornered=0.0):
        if count and layout.faces_outdoors(pose, width) and layout.is_vacant(pose.rect(light), heights):
            count -= 1
            layout.reserve(pose.rect(light), heights)
            layout.placed += [member.at(pose) for member in group]
            if rng.random() < 0.5 and layout.is_vacant(pose.rect(below), (0.0, 0.8)):
                layout.add([Placed(fittings.radiator(width * 0.7))], pose)


def _open_doors(layout: Layout, trim: Finish) -> None:
    """Fold each door back against the wall of the room that it leads into, if that wall is bare."""
    for door in layout.plan.doors_of(layout.room):
        for wall in layout.walls:
            opening = wall.pose.inverse().rect(door.rect)
            if door.rooms[1] == layout.room and abs(opening.z1) < 0.01 and opening.width < DOOR_WIDTH + 0.01:
                leaf = [Placed(fittings.door_leaf(trim))]
                any(layout.add(leaf, wall.pose.then(Pose(x))) for x in (opening.x0 - 0.55, opening.x1 + 0.55))


def _decorate(rng: Random, layout: Layout) -> None:
    wall = max(layout.walls, key=lambda wall: wall.length)
    for _ in range(int((wall.length + wall.reach) / rng.uniform(1.8, 3.0))):
        layout.hang([Placed(furniture.picture(rng))])
    if layout.room.kind not in PASSAGES and rng.random() < 0.6:
        layout.hang(furniture.wall_shelf(rng))
    if rng.random() < 0.25:
        layout.hang([Placed(furniture.clock(rng))])
    lamp = furniture.ceiling_lamp(rng)
    for left, right in divided((0.0, wall.length), max(1, round(wall.length / 3.3))):
        pose = wall.pose.then(Pose((left + right) / 2, wall.reach / 2, y=CEILING))
        if stairs := layout.plan.stairs_in(layout.room):
            x, z = Pose(degrees=stairs.pose.degrees).point(stairs.open_side * STAIR_WIDTH / 2, 0.0)
            pose = pose._replace(x=pose.x + x, z=pose.z + z)
        layout.placed.append(Placed(lamp, pose))


RECIPES: dict[str, Callable[[Random, Layout, Finish], bool]] = {
    "living room": _living_room,
    "bedroom": _bedroom,
    "bathroom": _bathroom,
    "en-suite": _bathroom,
    "kitchen": _kitchen,
    "dining room": _dining_room,
    "office": _office,
    "laundry room": _laundry_room,
    "hallway": _passage,
    "landing": _passage,
}
