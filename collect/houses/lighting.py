"""Light baked into vertex colours, as a scan has it: daylight, lamps, soft shadows and dark corners.

Each room is lit alone, and the boxes around its furniture's parts cast the shadows.
Shapes: V vertices, B boxes, L lights, D directions.
"""

from itertools import product

import numba
import numpy as np

from .plan import CEILING, Room
from .shapes import Colour, Placed
from .space import Floats

AMBIENT = 0.78
OCCLUSION_REACH = 0.65
DAYLIGHT: Colour = (0.92, 0.98, 1.08)
SMALLEST_SHADOW = 0.03
"""Parts with no side of this many square metres cast none."""

_STEPS = np.array([step for step in product((-1.0, 0.0, 1.0), repeat=3) if any(step)])
# Tilted off the axes, so that no ray runs along a wall.
_RAYS = _STEPS + np.roll(_STEPS, 1, axis=1) * 0.17 + 0.03
_DIRECTIONS_D3 = _RAYS / np.sqrt((_RAYS * _RAYS).sum(1, keepdims=True))


def illuminate(room: Room, contents: list[Placed], warmth: float, positions_V3: Floats, normals_V3: Floats) -> Floats:
    """The light [V, 3], from 0 to 1, on points of a room. `warmth` tints its lamps, from white at 0 to amber at 1."""
    inside = room.inside
    bounds = np.array([[inside.x0, room.level, inside.z0], [inside.x1, room.level + CEILING, inside.z1]])
    points = np.clip(positions_V3 + normals_V3 * 0.02, bounds[0] + 0.015, bounds[1] - 0.015)
    lights = _lights(room, contents, (1.06, 1.0 - 0.06 * warmth, 0.98 - 0.26 * warmth))
    light = _gather(points, normals_V3, bounds, _shadow_boxes(contents), lights, _DIRECTIONS_D3)
    # A camera's response: bright parts level off and never clip.
    return np.minimum(1.12 * light / np.sqrt(0.62 + light * light), 1.0)


def _lights(room: Room, contents: list[Placed], lamplight: Colour) -> Floats:
    """[L, 7]: position, power in each channel, and the squared distance at which that has halved."""
    lights = []
    for placed in contents:
        rect, (low, high) = placed.piece.bounds
        if placed.piece.category == "window":
            spots = [(x * rect.width, y, 0.25) for x in (-0.33, 0.0, 0.33) for y in (low + 0.3, high - 0.3)]
            colour, power, spread = DAYLIGHT, 0.26 * rect.width, 3.0
        elif placed.piece.category == "lamp" and placed.pose.y > room.level + CEILING - 0.01:
            spots = [(x, -0.55, z) for x in (-0.25, 0.25) for z in (-0.25, 0.25)]
            colour, power, spread = lamplight, 0.3, 3.0
        elif placed.piece.category == "lamp":
            spots = [(0.0, high + 0.05, rect.centre[1] + 0.08)]
            colour, power, spread = (1.1, 0.9, 0.6), 0.9, 0.35
        else:
            continue
        lights += [
            (*spot, *(power * channel for channel in colour), spread) for spot in placed.pose.move(np.array(spots))
        ]
    return np.array(lights)


def _shadow_boxes(contents: list[Placed]) -> Floats:
    """[B, 2, 3]: lowest and highest corners."""
    boxes = []
    # Points on a door frame lie inside the wall, and would be lit as if buried in the frame.
    for placed in (placed for placed in contents if placed.piece.category != "door frame"):
        for part in placed.piece.parts:
            if part.casts_shadow and not part.finish.glows:
                _, middle, longest = sorted(np.ptp(part.positions_V3, axis=0))
                if middle * longest > SMALLEST_SHADOW:
                    points = placed.pose.move(part.positions_V3)
                    boxes.append((points.min(0), points.max(0)))
    return np.array(boxes).reshape(-1, 2, 3)


@numba.njit(cache=True, error_model="numpy", inline="always")
def _crossing(boxes: Floats, box: int, point: Floats, x: float, y: float, z: float) -> tuple[float, float]:
    """Where a ray enters and leaves a box, given the reciprocals of its direction."""
    x0, x1 = (boxes[box, 0, 0] - point[0]) * x, (boxes[box, 1, 0] - point[0]) * x
    y0, y1 = (boxes[box, 0, 1] - point[1]) * y, (boxes[box, 1, 1] - point[1]) * y
    z0, z1 = (boxes[box, 0, 2] - point[2]) * z, (boxes[box, 1, 2] - point[2]) * z
    return max(min(x0, x1), min(y0, y1), min(z0, z1)), min(max(x0, x1), max(y0, y1), max(z0, z1))


@numba.njit(cache=True, error_model="numpy")
def _gather(
    points: Floats, normals: Floats, bounds: Floats, boxes: Floats, lights: Floats, directions: Floats
) -> Floats:
    light, room = np.empty((len(points), 3)), bounds.reshape(1, 2, 3)
    near = np.empty(len(boxes), np.int64)
    for vertex in range(len(points)):
        point, (nx, ny, nz) = points[vertex], normals[vertex]
        count, buried = 0, False
        for box in range(len(boxes)):
            gap = -np.inf
            for axis in range(3):
                gap = max(gap, boxes[box, 0, axis] - point[axis], point[axis] - boxes[box, 1, axis])
            buried |= gap < 0
            if 0 <= gap < OCCLUSION_REACH:
                near[count] = box
                count += 1
        openness, weight = 0.0, 0.0
        for x, y, z in directions:
            facing = x * nx + y * ny + z * nz
            if facing > 0:
                # Walls give back more light than furniture, so they darken less.
                free = min(
                    0.45 * OCCLUSION_REACH + 0.55 * _crossing(room, 0, point, 1 / x, 1 / y, 1 / z)[1], OCCLUSION_REACH
                )
                for index in range(count):
                    enters, leaves = _crossing(boxes, near[index], point, 1 / x, 1 / y, 1 / z)
                    if 0 < enters < leaves:
                        free = min(free, enters)
                openness += facing * free / OCCLUSION_REACH
                weight += facing
        openness = 0.7 if buried else openness / weight
        ambient = AMBIENT * (0.12 + 0.88 * openness) * (0.8 + 0.1 * ny + 0.06 * nx + 0.03 * nz)
        red, green, blue = ambient, ambient * 0.985, ambient * 0.96
        for source in range(len(lights)):
            x, y, z = lights[source, 0] - point[0], lights[source, 1] - point[1], lights[source, 2] - point[2]
            squared = x * x + y * y + z * z
            power = (x * nx + y * ny + z * nz) / np.sqrt(squared + 1e-4) / (1 + squared / lights[source, 6])
            if power > 0:
                for box in range(len(boxes)):
                    enters, leaves = _crossing(boxes, box, point, 1 / x, 1 / y, 1 / z)
                    if 0 < enters < leaves and enters < 1:
                        break
                else:
                    power *= openness
                    red, green, blue = (
                        red + power * lights[source, 3],
                        green + power * lights[source, 4],
                        blue + power * lights[source, 5],
                    )
        light[vertex, 0], light[vertex, 1], light[vertex, 2] = red, green, blue
    return light
