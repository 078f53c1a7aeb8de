"""The Triton kernel. One warp walks the BVH for one tile, a ray to a lane, and votes on which child is nearer.

Vectors are tuples of three. In camera space the ray of a pixel is (x, y, 1).
"""

import triton
import triton.language as tl

from ovrl.render import layout
from ovrl.render.gpu_textures import HEIGHT, WIDTH, load_float, material_colour

TILE_WIDTH, TILE_HEIGHT = tl.constexpr(8), tl.constexpr(4)

MAX_DEPTH, LEAF_BITS = tl.constexpr(layout.MAX_DEPTH), tl.constexpr(layout.LEAF_BITS)
HEADER_WORDS, CAMERA_FLOATS = tl.constexpr(layout.HEADER_WORDS), tl.constexpr(layout.CAMERA_FLOATS)
NODE_WORDS, GPU_LINKS = tl.constexpr(layout.NODE_WORDS), tl.constexpr(layout.GPU_LINKS)
TRIANGLES_AT, TRIANGLE_WORDS = tl.constexpr(layout.TRIANGLES_AT), tl.constexpr(layout.TRIANGLE_WORDS)
TRIANGLE_UVS, TRIANGLE_MATERIAL = tl.constexpr(layout.TRIANGLE_UVS), tl.constexpr(layout.TRIANGLE_MATERIAL)
MATERIALS_AT, MATERIAL_WORDS = tl.constexpr(layout.MATERIALS_AT), tl.constexpr(layout.MATERIAL_WORDS)
COLOURS_AT, NEAR, FAR = tl.constexpr(layout.COLOURS_AT), tl.constexpr(layout.NEAR), tl.constexpr(layout.FAR)


@triton.jit
def _load_vector(at: tl.tensor) -> tl.tuple:
    return load_float(at), load_float(at + 1), load_float(at + 2)


@triton.jit
def _less(a: tl.tuple, b: tl.tuple, times: tl.tensor) -> tl.tuple:
    return a[0] - b[0] * times, a[1] - b[1] * times, a[2] - b[2] * times


@triton.jit
def _dot(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@triton.jit
def _slab(eye: tl.tensor, direction: tl.tensor) -> tl.tuple:
    """What one axis needs for a box test of two multiply-adds. Boxes grow by more than those can round."""
    rate = 1 / tl.where(tl.abs(direction) > 1e-12, direction, 1e-12)
    margin = 4e-7 * tl.abs(eye) + 1e-7
    return rate, (eye + margin) * rate, (eye - margin) * rate


@triton.jit
def _entry(box: tl.tensor, slabs: tl.tuple, farthest: tl.tensor) -> tl.tuple:
    """The depth at which each ray enters a box, and whether it does."""
    near, far = tl.zeros_like(farthest), farthest
    for axis in tl.static_range(3):
        low = load_float(box + axis) * slabs[axis][0] - slabs[axis][1]
        high = load_float(box + axis + 3) * slabs[axis][0] - slabs[axis][2]
        near, far = tl.maximum(near, tl.minimum(low, high)), tl.minimum(far, tl.maximum(low, high))
    return near, near <= far * 1.00001


@triton.jit
def _project(triangle: tl.tensor, eye: tl.tuple, axes: tl.tuple) -> tl.tuple:
    """The first corner and the two edges from it, along `axes`: two that the ray is normal to, then forward."""
    a = _less(_load_vector(triangle), eye, 1.0)
    b = _less(_load_vector(triangle + 3), eye, 1.0)
    c = _less(_load_vector(triangle + 6), eye, 1.0)
    a = _dot(a, axes[0]), _dot(a, axes[1]), _dot(a, axes[2])
    b = _dot(b, axes[0]), _dot(b, axes[1]), _dot(b, axes[2])
    c = _dot(c, axes[0]), _dot(c, axes[1]), _dot(c, axes[2])
    return a, _less(b, a, 1.0), _less(c, a, 1.0)


@triton.jit
def _meet(corner: tl.tuple, first: tl.tuple, second: tl.tuple) -> tl.tuple:
    """Where a ray meets a projected triangle's plane: an area that is positive from the front, u, v and depth."""
    area = second[0] * first[1] - second[1] * first[0]
    scale = 1 / area
    u = (corner[0] * second[1] - corner[1] * second[0]) * scale
    v = (first[0] * corner[1] - first[1] * corner[0]) * scale
    return area, u, v, corner[2] + u * first[2] + v * second[2]


@triton.jit
def _trace(scene: tl.tensor, eye: tl.tuple, ray: tl.tuple, axes: tl.tuple) -> tl.tuple:
    """Each ray's nearest triangle, or -1, and its depth."""
    triangles = scene + tl.load(scene + TRIANGLES_AT)
    slabs = _slab(eye[0], ray[0]), _slab(eye[1], ray[1]), _slab(eye[2], ray[2])
    farthest = tl.full([TILE_WIDTH * TILE_HEIGHT], FAR, tl.float32)
    hit = tl.full([TILE_WIDTH * TILE_HEIGHT], -1, tl.int32)
    slots, stack = tl.arange(0, MAX_DEPTH), tl.zeros([MAX_DEPTH], tl.int32)  # spread over the warp's registers
    link = tl.load(scene + HEADER_WORDS + GPU_LINKS)
    waiting = link * 0
    while waiting >= 0:
        votes = link * 0
        if link >= 0:
            node = scene + HEADER_WORDS + link * NODE_WORDS
            left_depth, in_left = _entry(node, slabs, farthest)
            right_depth, in_right = _entry(node + 6, slabs, farthest)
            left, right = tl.load(node + GPU_LINKS), tl.load(node + GPU_LINKS + 1)
            prefers_left = in_left & ((left_depth <= right_depth) | ~in_right)
            # Three counts in one reduction.
            votes = tl.sum(in_left.to(tl.int32) + (in_right.to(tl.int32) << 10) + (prefers_left.to(tl.int32) << 20))
            left_first = (votes >> 20) * 2 > (votes >> 10 & 1023)
            link = tl.where(left_first, left, right)
            if ((votes & 1023) > 0) & ((votes >> 10 & 1023) > 0):
                stack = tl.where(slots == waiting, tl.where(left_first, right, left), stack)
                waiting += 1
        else:
            start = ~link >> LEAF_BITS
            for number in range(start, start + (~link - (start << LEAF_BITS))):
                corner, first, second = _project(triangles + number * TRIANGLE_WORDS, eye, axes)
                area, u, v, depth = _meet(corner, first, second)
                inside = (area > 0) & (u >= -1e-5) & (v >= -1e-5) & (u + v <= 1.00001)
                shows = inside & (depth > NEAR) & (depth < farthest)
                farthest, hit = tl.where(shows, depth, farthest), tl.where(shows, number, hit)
        if votes == 0:
            waiting -= 1
            link = tl.sum(tl.where(slots == waiting, stack, 0))
    return hit, farthest


@triton.jit
def _shade(scene: tl.tensor, hit: tl.tensor, eye: tl.tuple, axes: tl.tuple, step: tl.tensor) -> tl.tuple:
    triangle = scene + tl.load(scene + TRIANGLES_AT) + hit * TRIANGLE_WORDS
    material = scene + tl.load(scene + MATERIALS_AT) + tl.load(triangle + TRIANGLE_MATERIAL) * MATERIAL_WORDS
    corner, first, second = _project(triangle, eye, axes)
    area, u, v, depth = _meet(corner, first, second)
    uvs = triangle + TRIANGLE_UVS
    s, t = load_float(uvs), load_float(uvs + 1)
    ds_du, dt_du = load_float(uvs + 2) - s, load_float(uvs + 3) - t
    ds_dv, dt_dv = load_float(uvs + 4) - s, load_float(uvs + 5) - t
    footprint = tl.zeros_like(u)
    for axis in tl.static_range(2):
        across = (first[axis] * ds_dv - second[axis] * ds_du) * tl.load(material + WIDTH)
        down = (first[axis] * dt_dv - second[axis] * dt_du) * tl.load(material + HEIGHT)
        footprint = tl.maximum(across * across + down * down, footprint)
    scale = depth * step / area
    s, t = s + u * ds_du + v * ds_dv, t + u * dt_du + v * dt_dv
    red, green, blue = material_colour(scene, material, s, t, footprint * scale * scale)
    colours_at = tl.load(scene + COLOURS_AT)
    if colours_at != 0:
        colours = scene + colours_at + 3 * hit
        words = tl.load(colours), tl.load(colours + 1), tl.load(colours + 2)
        red, green, blue = red * _tint(words, 0, u, v), green * _tint(words, 8, u, v), blue * _tint(words, 16, u, v)
    return red, green, blue


@triton.jit
def _tint(words: tl.tuple, shift: tl.constexpr, u: tl.tensor, v: tl.tensor) -> tl.tensor:
    base = words[0] >> shift & 255
    return (base + u * ((words[1] >> shift & 255) - base) + v * ((words[2] >> shift & 255) - base)) * (1 / 255)


@triton.jit(do_not_specialize=["width", "height"])
def render_tile(
    scenes: tl.tensor,
    cameras: tl.tensor,
    width: int,
    height: int,
    step: float,
    rgb: tl.tensor,
    depth: tl.tensor,
    ids: tl.tensor,
    WITH_DEPTH: tl.constexpr,
    WITH_IDS: tl.constexpr,
) -> None:
    """`scenes` holds two addresses for each camera (see `scene.addresses`), and `cameras` the bits of floats."""
    columns, rows = tl.cdiv(width, TILE_WIDTH), tl.cdiv(height, TILE_HEIGHT)
    tile, lane = tl.program_id(0), tl.arange(0, TILE_WIDTH * TILE_HEIGHT)
    frame = (tile // (columns * rows)).to(tl.int64)
    column = tile % columns * TILE_WIDTH + lane % TILE_WIDTH
    row = tile // columns % rows * TILE_HEIGHT + lane // TILE_WIDTH
    scene, camera = tl.load(scenes + 2 * frame).to(tl.pointer_type(tl.int32)), cameras + frame * CAMERA_FLOATS
    eye, right, down = _load_vector(camera), _load_vector(camera + 3), _load_vector(camera + 6)
    forward = _load_vector(camera + 9)
    x, y = (column - (width - 1) * 0.5) * step, (row - (height - 1) * 0.5) * step
    axes = _less(right, forward, x), _less(down, forward, y), forward
    hit, metres = _trace(scene, eye, _less(_less(forward, right, -x), down, -y), axes)
    colour = _shade(scene, tl.maximum(hit, 0), eye, axes, step)
    pixel, in_frame = (frame * height + row) * width + column, (column < width) & (row < height)
    for channel in tl.static_range(3):
        value = tl.where((hit >= 0) & (colour[channel] > 0), tl.minimum(colour[channel] + 0.5, 255.0), 0.0)
        tl.store(rgb + 3 * pixel + channel, value.to(tl.int32).to(tl.uint8), mask=in_frame)
    if WITH_DEPTH:
        tl.store(depth + pixel, tl.where(hit >= 0, metres, 0.0), mask=in_frame)
    if WITH_IDS:
        table = tl.load(scenes + 2 * frame + 1)
        found = tl.load(table.to(tl.pointer_type(tl.int32)) + hit, mask=tl.where(table != 0, hit, -1) >= 0, other=0)
        tl.store(ids + pixel, found, mask=in_frame)
