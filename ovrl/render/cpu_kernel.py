"""The CPU kernel. A tile of 16 x 16 pixels is 16 blocks of 4 x 4, and everything is done 16 lanes at a time.

A tile walks the BVH near to far with one lane for each block, so a box is fetched once and tested against all the
blocks. Textures are read last, once for each pixel. In camera space the ray of a pixel is (x, y, 1).
"""

from pathlib import Path
from typing import Any

from numba import float32, int32, int64, uint8

from ovrl.files import content_hash
from ovrl.render import layout
from ovrl.render.cpu_textures import material_colour
from ovrl.render.cpu_triangles import TILE, Tile, along, draw_leaf
from ovrl.render.lanes import (
    Lanes,
    Pointer,
    bitset,
    compiled,
    count_bits,
    first_bit,
    floats,
    gather,
    inlined,
    ints,
    lane,
    local_array,
    maximum,
    minimum,
    numbers,
    pointer,
    prefetch,
    store_rgb_block,
    take_ticket,
    where,
)

TILES_A_TICKET = 8
_MISSED = 1e30
_STACK = layout.MAX_DEPTH


@inlined
def _beam(camera: Pointer, axis: int, x: Lanes, y: Lanes, radius: float) -> tuple[Lanes, Lanes]:
    """The reciprocals of the least and greatest direction of each block's rays, on one of the world's axes."""
    plane = camera[3 + axis], camera[6 + axis], camera[9 + axis]
    spread = radius * (abs(plane[0]) + abs(plane[1])) + 1e-6
    return 1 / (along(plane, x, y) - spread), 1 / (along(plane, x, y) + spread)


@inlined
def _entry(node: Pointer, box: int, camera: Pointer, beams: Any, farthest: Lanes) -> Lanes:
    """The least depth at which each block could enter a box."""
    near, far = floats(0), farthest
    for axis in range(3):
        least_rate, greatest_rate = beams[axis]
        low = (node[box + axis] - camera[axis]) * greatest_rate
        high = (node[box + axis + 3] - camera[axis]) * least_rate
        near = where(greatest_rate > 0, maximum(low, near), near)
        near = where(least_rate < 0, maximum(high, near), near)
        far = where(greatest_rate < 0, minimum(low, far), far)
        far = where(least_rate > 0, minimum(high, far), far)
    return where(near <= far, near, _MISSED)


@inlined
def _fetch(scene: int, link: int) -> None:
    """With many scenes in a batch, little of each is still in the processor's caches."""
    if link >= 0:
        prefetch(scene + 4 * (layout.HEADER_WORDS + link * layout.NODE_WORDS))
    else:
        first, count = ~link >> layout.LEAF_BITS, ~link & (1 << layout.LEAF_BITS) - 1
        for number in range(first, first + count):
            prefetch(scene + 4 * (pointer(scene, int32)[layout.TRIANGLES_AT] + number * layout.TRIANGLE_WORDS))


@inlined
def _trace(tile: Tile, scene: int, camera: Pointer, x: Lanes, y: Lanes, step: float, farthest: Lanes) -> None:
    """Fill a tile. `x` and `y` are the blocks' centres; nothing beyond `farthest` can show in a block."""
    header = pointer(scene, int32)
    radius = float32(1.55 * step + 1e-6)
    beams = _beam(camera, 0, x, y, radius), _beam(camera, 1, x, y, radius), _beam(camera, 2, x, y, radius)
    links, entries = local_array(int32(0), _STACK), local_array(x, _STACK)
    link, entry, waiting = header[layout.HEADER_WORDS + layout.CPU_LINKS], floats(0), 0
    while True:
        alive = entry <= farthest
        if bitset(alive) and link >= 0:
            at = layout.HEADER_WORDS + link * layout.NODE_WORDS
            node = pointer(scene + 4 * at, float32)
            entry, other_entry = _entry(node, 0, camera, beams, farthest), _entry(node, 6, camera, beams, farthest)
            link, other = header[at + layout.CPU_LINKS], header[at + layout.CPU_LINKS + 1]
            if count_bits(bitset(other_entry < entry)) > count_bits(bitset(entry < other_entry)):
                link, other, entry, other_entry = other, link, other_entry, entry
            links[waiting], entries[waiting] = other, other_entry
            if bitset(entry < _MISSED):
                _fetch(scene, link)
            if bitset(other_entry < _MISSED):
                _fetch(scene, other)
                waiting += 1
            continue
        if bitset(alive):
            farthest = draw_leaf(tile, scene, ~link, camera, x, y, radius, step, alive, farthest)
        if not waiting:
            return
        waiting -= 1
        link, entry = links[waiting], entries[waiting]


@inlined
def _shade(tile: Tile, block: int, scene: int) -> Lanes:
    """A block's colours as RGBX words."""
    header, triangles, words = pointer(scene, int32), tile.triangle[block], ints(0)
    records = pointer(scene + 4 * (header[layout.TRIANGLES_AT] + layout.TRIANGLE_MATERIAL), int32)
    materials = where(triangles >= 0, gather(records, maximum(triangles, 0) * layout.TRIANGLE_WORDS), -1)
    unshaded = bitset(materials >= 0)
    while unshaded:
        material = lane(materials, first_bit(unshaded))
        address = scene + 4 * (header[layout.MATERIALS_AT] + material * layout.MATERIAL_WORDS)
        chosen = materials == material
        colour = material_colour(scene, address, tile.s[block], tile.t[block], where(chosen, tile.footprint[block], 0))
        for channel in range(3):
            value = colour[channel] * tile.tint[3 * block + channel] * (1 / 255) + 0.5
            words = words | where(chosen, ints(minimum(maximum(value, 0), 255)) << 8 * channel, 0)
        unshaded &= ~bitset(chosen)
    return words


@inlined
def _render_tile(
    addresses: Pointer, camera: Pointer, left: int, top: int, width: int, height: int, step: float, outputs: Any
) -> None:
    scene, table, (rgb, depth, ids) = addresses[0], addresses[1], outputs
    zero = floats(0)
    tile = Tile(
        local_array(zero, 16),
        local_array(zero, 16),
        local_array(zero, 16),
        local_array(ints(0), 16),
        local_array(zero, 16),
        local_array(zero, 16),
        local_array(zero, 16),
        local_array(zero, 48),
    )
    across, down = numbers() & 3, numbers() >> 2
    x, y = left - (width - 1) / 2, top - (height - 1) / 2
    for block in range(16):
        tile.x[block], tile.y[block] = (across + (x + 4 * (block & 3))) * step, (down + (y + (block & 12))) * step
        tile.closeness[block], tile.triangle[block] = floats(1 / layout.FAR), ints(-1)
        tile.s[block] = tile.t[block] = tile.footprint[block] = zero
        tile.tint[3 * block] = tile.tint[3 * block + 1] = tile.tint[3 * block + 2] = floats(255)
    in_frame = (4 * across < width - left) & (4 * down < height - top)
    centre_x, centre_y = (4 * across + (x + 1.5)) * step, (4 * down + (y + 1.5)) * step
    _trace(tile, scene, camera, centre_x, centre_y, step, where(in_frame, layout.FAR, -1))
    for block in range(16):
        column, row = left + 4 * (block & 3), top + (block & 12)
        if column >= width or row >= height:
            continue
        words, whole = _shade(tile, block, scene), column + 4 <= width and row + 4 <= height
        if whole:
            store_rgb_block(rgb + 3 * (row * width + column), 3 * width, words)
            if not (depth or ids):
                continue
        metres = where(tile.triangle[block] >= 0, 1 / tile.closeness[block], 0)
        for pixel in range(16):
            if whole or (column + (pixel & 3) < width and row + (pixel >> 2) < height):
                at = (row + (pixel >> 2)) * width + column + (pixel & 3)
                if not whole:
                    word, out = lane(words, pixel), pointer(rgb + 3 * at, uint8)
                    out[0], out[1], out[2] = word, word >> 8, word >> 16
                if depth:
                    pointer(depth, float32)[at] = lane(metres, pixel)
                if ids and table:
                    triangle = lane(tile.triangle[block], pixel)
                    pointer(ids, int32)[at] = pointer(table, int32)[triangle] if triangle >= 0 else 0


def _compile(sources: int) -> Any:
    # numba's cache watches only this file and the closure, so the hash of the other sources goes in the closure.
    @compiled(nogil=True, cache=True, no_cfunc_wrapper=True, error_model="numpy")
    def render_tiles(
        scenes: int, cameras: int, count: int, width: int, height: int, step: float, tickets: int,
        rgb: int, depth: int, ids: int,
    ) -> int:  # fmt: skip
        """Render tiles until none is left; any number of threads may share `tickets`. Arrays come as addresses."""
        columns, rows = (width + TILE - 1) // TILE, (height + TILE - 1) // TILE
        total = count * rows * columns
        while True:
            first = take_ticket(pointer(tickets, int64)) * TILES_A_TICKET
            if first >= total:
                return sources
            for tile in range(first, min(first + TILES_A_TICKET, total)):
                frame = tile // (rows * columns)
                pixels = frame * height * width
                _render_tile(
                    pointer(scenes + 16 * frame, int64),
                    pointer(cameras + 4 * layout.CAMERA_FLOATS * frame, float32),
                    tile % columns * TILE,
                    tile // columns % rows * TILE,
                    width,
                    height,
                    float32(step),
                    (rgb + 3 * pixels, depth + 4 * pixels if depth else 0, ids + 4 * pixels if ids else 0),
                )

    return render_tiles


_SOURCES = [Path(__file__).with_name(name) for name in ("lanes.py", "layout.py", "cpu_textures.py", "cpu_triangles.py")]
render_tiles = _compile(int(content_hash(*_SOURCES)[:8], 16))
