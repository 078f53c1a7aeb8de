"""Write the benchmark scene: a two-floor house with the triangle count and rough surfaces of a scan, Z-up.

Shapes: V vertices, F faces.
"""

import argparse
import binascii
import io
import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ovrl.files import write_bytes
from ovrl_collect.houses.glb import Primitive, encode_glb

WIDTH, DEPTH, STOREY, SLAB, WALL = 14.0, 10.0, 2.7, 0.2, 0.12
STAIRS = 17

Quad = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A corner and two edges, whose cross product faces outwards."""
Room = tuple[float, float, float, float]
Wall = tuple[bool, float, float, float]
"""Whether it runs along X, where it stands, and its two ends."""


def poses(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Eyes and yaws all over both floors."""
    rng = np.random.default_rng(seed)
    eyes = np.stack([rng.uniform(1.5, 13, count), rng.choice([1.25, 4.15], count), rng.uniform(1, 9, count)], 1)
    return eyes, rng.uniform(0, 2 * np.pi, count)


def box(low: Sequence[float], high: Sequence[float], yaw: float = 0, skip: Sequence[int] = ()) -> Iterator[Quad]:
    """Faces are numbered -X, +X, -Y, +Y, -Z, +Z."""
    turn = np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])
    centre, edges = np.add(low, high) / 2, np.diag(np.subtract(high, low)) @ turn.T
    corner = centre - edges.sum(0) / 2
    for face in sorted(set(range(6)) - set(skip)):
        along, u, v = np.roll(edges, -(face // 2), axis=0)
        yield (corner + along, u, v) if face % 2 else (corner, v, u)


def divide(rng: np.random.Generator, room: Room, walls: list[Wall]) -> list[Room]:
    x0, z0, x1, z1 = room
    if max(x1 - x0, z1 - z0) < 5.5:
        return [room]
    if x1 - x0 > z1 - z0:
        cut = x0 + (x1 - x0) * rng.uniform(0.4, 0.6)
        walls.append((False, cut, z0, z1))
        return divide(rng, (x0, z0, cut, z1), walls) + divide(rng, (cut, z0, x1, z1), walls)
    cut = z0 + (z1 - z0) * rng.uniform(0.4, 0.6)
    walls.append((True, cut, x0, x1))
    return divide(rng, (x0, z0, x1, cut), walls) + divide(rng, (x0, cut, x1, z1), walls)


def storey(rng: np.random.Generator, floor: float) -> Iterator[Quad]:
    walls: list[Wall] = [(False, 2.46, 0.0, DEPTH)]
    rooms = divide(rng, (2.46, 0, WIDTH, DEPTH), walls)
    for along_x, at, start, end in walls:
        doors = [end - 1.6] if end - start < 6 else [start + 0.5, end - 1.6]
        ends = [start, *(side for door in doors for side in (door, door + rng.uniform(0.75, 1.05))), end]
        for piece, (near, far) in enumerate(itertools.pairwise(ends)):
            low, high = [at - WALL / 2, floor + 2.05 * (piece % 2), near], [at + WALL / 2, floor + STOREY, far]
            yield from box(low[::-1], high[::-1]) if along_x else box(low, high)
    for x0, z0, x1, z1 in rooms:
        for _ in range(3):
            x, z = x0 + (x1 - x0) * rng.uniform(0.28, 0.72), z0 + (z1 - z0) * rng.uniform(0.28, 0.72)
            wide, deep, tall = rng.uniform(0.15, 0.6), rng.uniform(0.15, 0.45), rng.uniform(0.4, 1.7)
            lift = rng.choice([0, 0, 1.1]) * (tall > 1.3)
            yield from box((x - wide, floor + lift, z - deep), (x + wide, floor + tall, z + deep), rng.uniform(0, 3))


def quads(rng: np.random.Generator) -> Iterator[Quad]:
    upstairs = STOREY + SLAB
    yield from ((corner, v, u) for corner, u, v in box((0, 0, 0), (WIDTH, upstairs + STOREY, DEPTH)))
    yield from box((2.4, STOREY, 0), (WIDTH, upstairs, DEPTH))
    yield from box((0, STOREY, 6.5), (2.4, upstairs, DEPTH))
    for stair in range(STAIRS):
        top = 1.2, upstairs * (stair + 1) / STAIRS, 2.02 + 0.28 * stair
        yield from box((0, 0, 1.74 + 0.28 * stair), top, skip=(2, 5) if stair < STAIRS - 1 else (2,))
    for floor in (0.0, upstairs):
        yield from storey(rng, floor)


def roughen(rng: np.random.Generator, quad: Quad, edge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, texture coordinates and faces of a jittered grid over a quad."""
    corner, u, v = quad
    lengths = np.linalg.norm([u, v], axis=1)
    rows, columns = (max(1, round(length / edge)) for length in lengths)
    grid_V2 = np.indices((rows + 1, columns + 1)).reshape(2, -1).T / (rows, columns)
    inner_V1 = ((grid_V2 > 0) & (grid_V2 < 1)).all(1, keepdims=True)
    grid_V2 += inner_V1 * rng.uniform(-0.3, 0.3, (2, len(grid_V2))).T / (rows, columns)
    points_V3 = corner + grid_V2 @ [u, v] + inner_V1 * rng.normal(0, 0.003, (len(grid_V2), 3))
    firsts = (np.arange(rows)[:, None] * (columns + 1) + np.arange(columns)).reshape(-1, 1)
    faces_F3 = np.concatenate(
        [firsts + np.array(cell) for cell in ((0, columns + 1, columns + 2), (0, columns + 2, 1))]
    )
    return points_V3, rng.uniform(0, 1, 2) + grid_V2 * lengths * 0.2, faces_F3


def noise(rng: np.random.Generator, side: int) -> Image.Image:
    total = np.zeros((side, side, 3), np.float32)
    for cells, gain in ((4, 50), (16, 35), (64, 22), (256, 10)):
        values = rng.normal(0, 1, (cells, cells, 1)) + 0.5 * rng.normal(0, 1, (cells, cells, 3))
        image = Image.fromarray(np.clip(128 + gain * values, 0, 255).astype(np.uint8))
        resampling = Image.Resampling.NEAREST if cells == 16 else Image.Resampling.BICUBIC
        total += np.asarray(image.resize((side, side), resampling), np.float32) - 128
    return Image.fromarray(np.clip(rng.uniform(90, 170, 3) + 0.7 * total, 0, 255).astype(np.uint8))


def jpeg_texture(rng: np.random.Generator, side: int) -> bytes:
    noise(rng, side).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def basis_texture(rng: np.random.Generator, side: int) -> bytes:
    """A Y-flipped .basis file with mip levels. Its blocks are UASTC's flat ones, which need no encoder."""

    def crc(data: bytes) -> int:
        return binascii.crc_hqx(data, 0xFFFF) ^ 0xFFFF

    image, count, header_bytes = noise(rng, side // 4).convert("RGBA"), side.bit_length(), 77
    slices = texels = b""
    for level in range(count):
        across = ((side >> level) + 3) // 4
        blocks = np.zeros((across, across, 2), "<u8")
        blocks[..., :1] = np.asarray(image.resize((across, across))).view("<u4").astype("<u8") << 5 | 0x17
        place = header_bytes + 23 * count + len(texels), blocks.nbytes, crc(blocks.tobytes())
        slices += struct.pack("<3xBx4HIIH", level, side >> level, side >> level, across, across, *place)
        texels += blocks.tobytes()
    body = slices + texels
    header = struct.pack("<IHHxHxBH42xI8x", len(body), crc(body), count, 1, 1, 2, header_bytes)
    return struct.pack("<2s3H", b"sB", 0x13, header_bytes, crc(header)) + header + body


def write_scan_house(
    path: Path, seed: int = 1, edge: float = 0.1, side: int = 2048, textures: int = 8, basis: bool = False
) -> int:
    """Return the number of triangles, whose edges are about `edge` metres long."""
    rng = np.random.default_rng(seed)
    chunks = defaultdict(list)  # by region as well as by texture, so that a rasteriser can cull them
    for corner, u, v in list(quads(rng)):
        grid = roughen(rng, (corner, u, v), edge)
        x, y, z = corner + (u + v) / 2
        region = int(np.clip(x / WIDTH, 0, 0.99) * 3) + 3 * int(z > DEPTH / 2)
        chunks[region, int(y > STOREY) * (textures // 2) + rng.integers(textures // 2)].append(grid)
    images = [(basis_texture if basis else jpeg_texture)(rng, side) for _ in range(textures)]
    primitives = []
    for (_, texture), grids in sorted(chunks.items()):
        points, uvs, faces = zip(*grids, strict=True)
        starts = itertools.accumulate(map(len, points), initial=0)
        attributes = {"POSITION": np.concatenate(points)[:, [0, 2, 1]] * [1, -1, 1], "TEXCOORD_0": np.concatenate(uvs)}
        attributes = {name: values.astype(np.float32) for name, values in attributes.items()}
        primitives.append(Primitive(attributes, np.concatenate(list(map(np.add, faces, starts))), images[texture]))
    write_bytes(path, encode_glb(primitives, "ovrl scan_house"))
    return sum(len(primitive.faces) for primitive in primitives)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edge", type=float, default=0.1, help="metres along a triangle")
    parser.add_argument("--side", type=int, default=2048, help="pixels along a texture")
    parser.add_argument("--textures", type=int, default=8)
    parser.add_argument("--basis", action="store_true", help="Basis textures, not JPEG")
    print(f"{write_scan_house(**vars(parser.parse_args())):,} triangles")
