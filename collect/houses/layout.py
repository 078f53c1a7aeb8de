"""Placing furniture in one room, so that it overlaps nothing and leaves the room easy to walk through."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from scipy import ndimage

from .plan import CEILING, STAIR_APPROACH, Plan, Room
from .shapes import Group, Placed
from .space import Pose, Rect, Span, Wall, enclosing
from .targets import CATEGORIES

WALKWAY = 0.75
"""Every door and goal is joined by a way this wide. Recast leaves the ObjectNav body 0.3 m of it."""
CLOSED_GAP = 0.42
"""Gaps up to this are shut to that body. Those between the two would be slits, and are avoided."""
LARGEST_NOOK = 0.15
"""Square metres of standing room that furniture may shut in."""
ARM_REACH = 0.25
GRID = 0.05
OFF_WALL = 0.02
TRIES = 24


class Layout:
    def __init__(self, rng: Random, plan: Plan, room: Room) -> None:
        self.rng, self.plan, self.room = rng, plan, room
        self.inside, self.walls = room.inside, room.walls
        self.placed: list[Placed] = []
        self._taken: list[tuple[Rect, Span]] = []
        self._obstacles: list[Rect] = []
        self._goals: list[Rect] = []
        self._kept_clear: list[Rect] = []
        self._entrances: list[Rect] = []
        for door in plan.doors_of(room):
            self.reserve(door.rect.grown(0.08), (0.0, CEILING))
            x, z = (0.0, WALKWAY + 0.15) if door.rect.width > door.rect.depth else (WALKWAY + 0.15, 0.0)
            self._entrances.append(Rect(door.rect.x0 - x, door.rect.z0 - z, door.rect.x1 + x, door.rect.z1 + z))
        if stairs := plan.stairs_in(room):
            self.reserve(stairs.footprint().grown(0.05), (0.0, CEILING))
            self._obstacles.append(stairs.footprint())
            self._entrances.append(stairs.footprint(STAIR_APPROACH))
        self._kept_clear += self._entrances

    def reserve(self, rect: Rect, heights: Span) -> None:
        """Keep everything out of a box, whose heights are measured from the room's floor."""
        self._taken.append((rect, (self.room.level + heights[0], self.room.level + heights[1])))

    def is_vacant(self, rect: Rect, heights: Span) -> bool:
        low, high = self.room.level + heights[0], self.room.level + heights[1]
        return self.inside.contains(rect) and not any(
            low < span[1] and span[0] < high and rect.overlaps(other) for other, span in self._taken
        )

    def add(self, group: Group, pose: Pose, clear: Rect | None = None) -> bool:
        """Place the group if it fits. `clear` is floor, in its frame, that nothing else may stand on."""
        members = [member.at(pose) for member in group]
        boxes = []
        for member, local in zip(members, group, strict=True):
            boxes.append((member.rect, local.heights))
            if not self.is_vacant(*boxes[-1]):
                return False
        standing = [rect for rect, (low, high) in boxes if low < 0.25 < high]
        goals = [member.rect for member in members if member.piece.category in CATEGORIES]
        wanted = [pose.rect(clear)] if clear else []
        if (
            any(rect.overlaps(other) for rect in standing for other in self._kept_clear)
            or any(rect.overlaps(other) for rect in wanted for other in self._obstacles)
            or not all(map(self.inside.contains, wanted))
            or any(map(self._leaves_slit, standing))
            or (standing and not self._walkable(self._obstacles + standing, self._goals + goals))
        ):
            return False
        self.placed += members
        self._obstacles += standing
        self._goals += goals
        self._kept_clear += wanted
        for rect, heights in boxes:
            self.reserve(rect, heights)
        return True

    def against_wall(self, group: Group, clear: float = 0.0, cornered: float = 0.4) -> Pose | None:
        """Stand the group with its back to a wall, and `clear` metres of free floor before it."""
        extent = enclosing([member.rect for member in group])
        front = Rect(extent.x0, extent.z1, extent.x1, extent.z1 + clear) if clear else None
        for pose in self.wall_spots(extent, self.walls, cornered):
            if self.add(group, spot := pose.then(Pose(z=OFF_WALL - min(extent.z0, 0.0))), front):
                return spot
        return None

    def hang(self, group: Group, margin: float = 0.15) -> bool:
        """Put something flat on a wall, where nothing stands in front of it."""
        extent = enclosing([member.rect for member in group])
        around = Rect(extent.x0 - margin, 0.0, extent.x1 + margin, 0.45)
        return any(
            self.is_vacant(pose.rect(around), group[0].heights) and self.add(group, pose)
            for pose in self.wall_spots(around, self.walls, cornered=0.0)
        )

    def in_middle(self, group: Group) -> bool:
        x, z = enclosing([member.rect for member in group]).centre
        middle_x, middle_z = self.inside.centre
        for attempt in range(TRIES):
            drift = 0.07 * attempt
            spot = middle_x + self.rng.uniform(-drift, drift), middle_z + self.rng.uniform(-drift, drift)
            if self.add(group, Pose(*spot, self.rng.choice([0, 90]), self.room.level).then(Pose(-x, -z))):
                return True
        return False

    def wall_spots(self, extent: Rect, walls: Sequence[Wall], cornered: float) -> Iterator[Pose]:
        """Random poses on the walls for something that spans `extent`; a share of them in corners."""
        roomy = [wall for wall in walls if wall.length >= extent.width + 2 * OFF_WALL]
        for _ in range(TRIES if roomy else 0):
            wall = self.rng.choice(roomy)
            first, last = OFF_WALL - extent.x0, wall.length - OFF_WALL - extent.x1
            share = self.rng.choice([0, 1]) if self.rng.random() < cornered else self.rng.triangular(0, 1)
            yield wall.pose.then(Pose(round(first + (last - first) * share, 3)))

    def faces_outdoors(self, pose: Pose, width: float) -> bool:
        beyond = pose.rect(Rect(-width / 2, -1.5, width / 2, -0.1))
        return not any(beyond.overlaps(other.rect) for other in self.plan.on_floor(self.room.floor))

    def _leaves_slit(self, rect: Rect) -> bool:
        inside = self.inside
        to_walls = [rect.x0 - inside.x0, inside.x1 - rect.x1, rect.z0 - inside.z0, inside.z1 - rect.z1]
        # Beside something that backs on to a wall, a narrow gap is a dead end and no way through.
        gaps = [] if min(to_walls) < CLOSED_GAP else to_walls
        return any(CLOSED_GAP < gap < WALKWAY for gap in gaps + [rect.gap(other) for other in self._obstacles])

    def _walkable(self, obstacles: list[Rect], goals: list[Rect]) -> bool:
        """Whether one stretch of walkway meets every door and goal, and no corner is walled in."""
        walkway = _FreeFloor(self.inside, obstacles, WALKWAY)
        stops = self._entrances + [goal.grown(WALKWAY / 2 + ARM_REACH) for goal in goals]
        return all(map(walkway.meets, stops)) and _FreeFloor(self.inside, obstacles, CLOSED_GAP).cut_off < LARGEST_NOOK


class _FreeFloor:
    """Where the middle of something `width` across can be, on a grid."""

    def __init__(self, inside: Rect, obstacles: list[Rect], width: float) -> None:
        self._area = inside.grown(-width / 2)
        free = np.ones((round(self._area.width / GRID), round(self._area.depth / GRID)), bool)
        for rect in obstacles:
            free[self._cells(rect.grown(width / 2))] = False
        labels, _ = ndimage.label(free)
        self._largest = free & (labels == np.bincount(labels[free], minlength=1).argmax())
        self.cut_off = int((free & ~self._largest).sum()) * GRID * GRID
        """Square metres outside the largest stretch."""

    def meets(self, rect: Rect) -> bool:
        return bool(self._largest[self._cells(rect)].any())

    def _cells(self, rect: Rect) -> tuple[slice, slice]:
        x0, x1 = (max(0, round((x - self._area.x0) / GRID)) for x in (rect.x0, rect.x1))
        z0, z1 = (max(0, round((z - self._area.z0) / GRID)) for z in (rect.z0, rect.z1))
        return slice(x0, x1), slice(z0, z1)
