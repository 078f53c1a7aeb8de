"""Drawing a leaf's triangles into a tile, on the CPU. In camera space the ray of a pixel is (x, y, 1).

A lane is first a triangle, to set them all up and drop those that miss; then a block, to find those that a
triangle touches; then a pixel.
"""

from typing import Any, NamedTuple

from numba import float32, int32, uint8

from ovrl.render import layout
from ovrl.render.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    bitset,
    elements,
    first_bit,
    floats,
    floor,
    gather,
    inlined,
    lane,
    least,
    local_array,
    maximum,
    minimum,
    numbers,
    pointer,
    where,
)

TILE = 16

Vector = tuple[Any, Any, Any]


class Tile(NamedTuple):
    """For each block, its pixels' rays and the nearest surface found so far."""

    x: Pointer
    y: Pointer
    closeness: Pointer  # 1 / depth
    triangle: Pointer  # -1 where nothing is hit
    s: Pointer
    t: Pointer
    footprint: Pointer
    tint: Pointer  # three to a block


@inlined
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _edge(a: Vector, b: Vector) -> Vector:
    """2 a x b. Swapping the ends negates it exactly, so no ray slips between neighbouring triangles."""
    return _cross((a[0] + b[0], a[1] + b[1], a[2] + b[2]), _minus(b, a))


@inlined
def along(plane: Vector, x: Lanes, y: Lanes) -> Lanes:
    return plane[0] * x + (plane[1] * y + plane[2])


@inlined
def _corners(triangles: Pointer, at: Lanes, camera: Pointer) -> Vector:
    x, y, z = gather(triangles, at), gather(triangles, at + 1), gather(triangles, at + 2)
    x, y, z = x - camera[0], y - camera[1], z - camera[2]
    return (
        x * camera[3] + y * camera[4] + z * camera[5],
        x * camera[6] + y * camera[7] + z * camera[8],
        x * camera[9] + y * camera[10] + z * camera[11],
    )


@inlined
def _spans_a_pixel(corners: Any, axis: int, origin: float, step: float) -> Lanes:
    """Which triangles have, on one axis, a pixel's centre of the tile between their corners."""
    a, b, c = corners
    first, second, third = a[axis] / a[2], b[axis] / b[2], c[axis] / c[2]
    low = (minimum(minimum(first, second), third) - origin) * (1 / step) - (0.02 + 1e-6 / step)
    high = (maximum(maximum(first, second), third) - origin) * (1 / step) + (0.02 + 1e-6 / step)
    return maximum(low, 0) <= floor(minimum(high, TILE - 1))


@inlined
def _reaches(edge: Vector, x: Lanes, y: Lanes, radius: float) -> Lanes:
    """Which blocks, by their centres, have a pixel on the inner side of an edge."""
    return along(edge, x, y) >= -radius * (abs(edge[0]) + abs(edge[1]))


@inlined
def _pick(planes: Pointer, plane: int, index: int) -> Vector:
    """One triangle's plane, from three vectors of all the leaf's."""
    values = elements(planes)
    return (
        values[3 * plane * WIDTH + index],
        values[(3 * plane + 1) * WIDTH + index],
        values[(3 * plane + 2) * WIDTH + index],
    )


@inlined
def _draw(
    tile: Tile, block: int, scene: int, number: int, normal: Vector, edges: Any, volume: float, step: float
) -> bool:
    """Put a triangle into one block; true if any of it shows."""
    x, y = tile.x[block], tile.y[block]
    facing, u, v = along(normal, x, y), along(edges[1], x, y), along(edges[2], x, y)
    closeness = facing * (float32(1) / volume)
    inside = (along(edges[0], x, y) >= 0) & (u >= 0) & (v >= 0)
    shows = inside & (closeness > tile.closeness[block]) & (closeness < 1 / layout.NEAR)
    if not bitset(shows):
        return False
    header = pointer(scene, int32)
    at = header[layout.TRIANGLES_AT] + number * layout.TRIANGLE_WORDS
    uvs, material = pointer(scene + 4 * (at + layout.TRIANGLE_UVS), float32), header[at + layout.TRIANGLE_MATERIAL]
    size = header[layout.MATERIALS_AT] + material * layout.MATERIAL_WORDS
    scale = 0.5 / facing
    u, v = u * scale, v * scale
    ds_du, dt_du, ds_dv, dt_dv = uvs[2] - uvs[0], uvs[3] - uvs[1], uvs[4] - uvs[0], uvs[5] - uvs[1]
    footprint = floats(0)
    for axis in range(2):
        du, dv = edges[1][axis] - u * (normal[axis] + normal[axis]), edges[2][axis] - v * (normal[axis] + normal[axis])
        across = (du * ds_du + dv * ds_dv) * header[size + layout.WIDTH]
        down = (du * dt_du + dv * dt_dv) * header[size + layout.HEIGHT]
        footprint = maximum(across * across + down * down, footprint)
    scale = scale * step
    tile.closeness[block] = where(shows, closeness, tile.closeness[block])
    tile.triangle[block] = where(shows, number, tile.triangle[block])
    tile.s[block] = where(shows, uvs[0] + u * ds_du + v * ds_dv, tile.s[block])
    tile.t[block] = where(shows, uvs[1] + u * dt_du + v * dt_dv, tile.t[block])
    tile.footprint[block] = where(shows, footprint * scale * scale, tile.footprint[block])
    if header[layout.COLOURS_AT]:
        colours = pointer(scene + 4 * (header[layout.COLOURS_AT] + 3 * number), uint8)
        for channel in range(3):
            first, second, third = (
                float32(colours[channel]),
                float32(colours[4 + channel]),
                float32(colours[8 + channel]),
            )
            tint = first + u * (second - first) + v * (third - first)
            tile.tint[3 * block + channel] = where(shows, tint, tile.tint[3 * block + channel])
    return True


@inlined
def draw_leaf(
    tile: Tile,
    scene: int,
    leaf: int,
    camera: Pointer,
    x: Lanes,
    y: Lanes,
    radius: float,
    step: float,
    alive: Lanes,
    farthest: Lanes,
) -> Lanes:
    """Draw a leaf into the blocks that are `alive`, whose centres are `x` and `y`; return the new `farthest`."""
    first, count = leaf >> layout.LEAF_BITS, leaf & (1 << layout.LEAF_BITS) - 1
    at = pointer(scene, int32)[layout.TRIANGLES_AT] + first * layout.TRIANGLE_WORDS
    triangles, offsets = pointer(scene + 4 * at, float32), minimum(numbers(), count - 1) * layout.TRIANGLE_WORDS
    a, b = _corners(triangles, offsets, camera), _corners(triangles, offsets + 3, camera)
    c = _corners(triangles, offsets + 6, camera)
    normals = _cross(_minus(c, a), _minus(b, a))
    volumes = normals[0] * a[0] + normals[1] * a[1] + normals[2] * a[2]
    # Most distant triangles fall between pixels, and a negative volume is a back face.
    covers = _spans_a_pixel((a, b, c), 0, lane(tile.x[0], 0), step)
    covers = covers & _spans_a_pixel((a, b, c), 1, lane(tile.y[0], 0), step)
    passes_the_eye = minimum(minimum(a[2], b[2]), c[2]) < layout.NEAR
    candidates = bitset((volumes > 0) & (covers | passes_the_eye) & (numbers() < count))
    if not candidates:
        return farthest
    planes = local_array(x, 12)
    for number, plane in enumerate((normals, _edge(c, b), _edge(a, c), _edge(b, a))):
        planes[3 * number], planes[3 * number + 1], planes[3 * number + 2] = plane
    while candidates:
        index = first_bit(candidates)
        candidates &= candidates - 1
        edges = _pick(planes, 1, index), _pick(planes, 2, index), _pick(planes, 3, index)
        touched = alive & _reaches(edges[0], x, y, radius) & _reaches(edges[1], x, y, radius)
        blocks = bitset(touched & _reaches(edges[2], x, y, radius))
        while blocks:
            block = first_bit(blocks)
            blocks &= blocks - 1
            if _draw(tile, block, scene, first + index, _pick(planes, 0, index), edges, lane(volumes, index), step):
                farthest = where(numbers() == block, float32(1) / least(tile.closeness[block]), farthest)
    return farthest
