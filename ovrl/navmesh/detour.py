"""habitat-sim's `.navmesh` file, versions 1 and 2: one Detour tile. Needs NumPy only.

Shapes: P polygons, V vertices, D detail vertices, T detail triangles.
"""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.files import write_bytes

MAX_CORNERS = 6
MAX_FILE_BYTES = 64 << 20
MAX_COORDINATE = 1e5
TILE_BORDER = 0x8000
"""Neighbours are stored as index + 1 below this bit, which limits a tile's polygons."""
MAX_POLYGONS = TILE_BORDER - 1
MAX_VERTICES = 0xFFFE
WALKABLE, DISABLED = 1, 4

Records = NDArray[np.void]


@dataclass(frozen=True)
class Settings:
    """What a navmesh was baked with, in the file's order, with habitat-sim's defaults. Lengths are in metres."""

    cell_size: float = 0.05
    cell_height: float = 0.2
    height: float = 1.5
    radius: float = 0.1
    climb: float = 0.2
    slope_degrees: float = 45.0
    island_side_cells: float = 20.0
    merge_side_cells: float = 20.0
    longest_wall: float = 12.0
    wall_error_cells: float = 1.3
    corners: float = MAX_CORNERS
    sample_spacing_cells: float = 6.0
    height_error_cells: float = 1.0
    filter_kerbs: bool = True
    filter_ledges: bool = True
    filter_headroom: bool = True
    static_objects: bool = False


def _layout(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items())).newbyteorder("<")


POINT = np.dtype(("<f4", 3))
SET_HEADER = _layout(
    magic="S4", version="i4", tiles="i4", origin=POINT, extent=("f4", 2), max_tiles="i4", max_polygons="i4"
)
SETTINGS = _layout(numbers=("f4", 13), switches=("u1", 4))
TILE_HEADER = _layout(
    reference="u4", size="i4", magic="S4", version="i4", place=("i4", 4),
    polygons="i4", vertices="i4", links="i4", details="i4", detail_vertices="i4", detail_triangles="i4", tree="i4",
    jumps="i4", first_jump="i4", height="f4", radius="f4", climb="f4", bounds=("f4", (2, 3)), cells_per_metre="f4",
)  # fmt: skip
POLYGON = _layout(
    first_link="u4", vertices=("u2", MAX_CORNERS), neighbours=("u2", MAX_CORNERS), flags="u2", count="u1", kind="u1"
)
DETAIL = _layout(first_vertex="u4", first_triangle="u4", vertices="u1", triangles="u1", padding="u2")
DETAIL_TRIANGLE = _layout(corners=("u1", 3), outer_edges="u1")
TREE_NODE = _layout(low=("u2", 3), high=("u2", 3), index="i4")
SECTIONS = {
    "vertices": POINT,
    "polygons": POLYGON,
    "links": np.dtype("V12"),
    "details": DETAIL,
    "detail_vertices": POINT,
    "detail_triangles": DETAIL_TRIANGLE,
    "tree": TREE_NODE,
}
SET_MAGIC, TILE_MAGIC, TILE_VERSION = b"TESM", b"VAND", 7
SIZE_STARTS_AT = TILE_HEADER.fields["magic"][1]  # type: ignore[index]


@dataclass(frozen=True)
class Tile:
    settings: Settings
    bounds: NDArray[np.float32]
    """[2, 3] the scene's box, its top raised by the body's height."""
    vertices: NDArray[np.float32]
    """[V, 3]"""
    polygons: Records
    """[P] convex, wound to face up. Neighbour j lies across the edge from corner j to the next."""
    details: Records
    """[P] each polygon's share of the two arrays below, which give its heights."""
    detail_vertices: NDArray[np.float32]
    """[D, 3]"""
    detail_triangles: Records
    """[T] corners count the polygon's own corners first, then its detail vertices."""
    tree: Records
    """Boxes in preorder. A leaf's index is its polygon; a branch's is minus its number of nodes."""

    @property
    def used_corners(self) -> NDArray[np.bool_]:
        """[P, 6] true for the corners that a polygon has."""
        return np.arange(MAX_CORNERS) < self.polygons["count"][:, None]

    @property
    def triangle_owners(self) -> NDArray[np.intp]:
        """[T] the polygon of each detail triangle."""
        return np.repeat(np.arange(len(self.polygons)), self.details["triangles"])

    @property
    def leaves(self) -> NDArray[np.int32]:
        """[P] polygons in the tree's order, which settles ties between equally near ones."""
        indices = self.tree["index"][: 2 * len(self.polygons) - 1]
        return indices[indices >= 0] if len(indices) else np.arange(len(self.polygons), dtype=np.int32)


class _UnreadableError(Exception):
    """Why a file is refused, as the rest of a sentence that starts with its name."""


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise _UnreadableError(complaint)


def read_tile(path: Path) -> Tile:
    """Read and check a file, so that every index in the result is safe for unchecked kernels."""
    try:
        size = path.stat().st_size
        _require(size <= MAX_FILE_BYTES, f"is {size >> 20} MB, past the limit of {MAX_FILE_BYTES >> 20} MB")
        with path.open("rb") as file:
            tile = _parse(file, size)
        _check_polygons(tile)
        _check_details(tile)
    except OSError as error:
        raise OvrlError(f"Cannot read the navmesh {path} ({error.strerror}); check the path.") from error
    except _UnreadableError as error:
        raise OvrlError(f"{path} {error}; fetch it again, or remove it to have one baked from the scene.") from None
    return tile


def _take(file: BinaryIO, layout: np.dtype[Any], count: int = 1) -> NDArray[Any]:
    data = file.read(layout.itemsize * count)
    _require(len(data) == layout.itemsize * count, f"is truncated at {file.tell()} bytes")
    return np.frombuffer(data, layout)


def _parse(file: BinaryIO, size: int) -> Tile:
    opening = file.read(64)
    _require(not opening.startswith(b"version https://git-lfs"), "is a Git LFS pointer (`git lfs pull` gets the file)")
    _require(SET_MAGIC.startswith(opening[:4]), "is not a Habitat navmesh")
    file.seek(0)
    outer = _take(file, SET_HEADER)[0]
    _require(outer["version"] in (1, 2), f"has navmesh version {outer['version']}, not 1 or 2")
    _require(outer["tiles"] == 1, f"has {outer['tiles']} tiles, where Habitat's navmeshes have one")
    stored = _take(file, SETTINGS)[0] if outer["version"] == 2 else None
    header = _take(file, TILE_HEADER)[0]
    _require((header["magic"], header["version"]) == (TILE_MAGIC, TILE_VERSION), "holds no Detour tile of version 7")
    _require(header["jumps"] == 0, "has off-mesh links, which Habitat's navmeshes do not use")

    counts = {name: int(header[name]) for name in SECTIONS}
    needed = sum(counts[name] * layout.itemsize for name, layout in SECTIONS.items())
    _require(
        min(counts.values()) >= 0 and header["size"] == needed + TILE_HEADER.itemsize - SIZE_STARTS_AT,
        "is damaged (its sizes do not add up)",
    )
    _require(file.tell() + needed <= size, f"is truncated at {size} of {file.tell() + needed} bytes")
    sections = {name: _take(file, layout, counts[name]) for name, layout in SECTIONS.items()}
    del sections["links"]  # Detour rebuilds them from the neighbours

    if stored is None:
        body = {name: header[name].item() for name in ("height", "radius", "climb")}
        cells_per_metre = header["cells_per_metre"].item()
        _require(cells_per_metre > 0, "is damaged (it has no cell size)")
        settings = Settings(cell_size=1 / cells_per_metre, **body)
    else:
        settings = Settings(*stored["numbers"].tolist(), *(stored["switches"] == 1).tolist())
    _require(
        all(0 <= value < MAX_COORDINATE for value in astuple(settings)) and settings.cell_size > 1e-6,
        "is damaged (its settings are out of range)",
    )
    return Tile(settings, header["bounds"], **sections)


def _check_polygons(tile: Tile) -> None:
    polygons, used = tile.polygons, tile.used_corners
    _require(0 < len(polygons) <= MAX_POLYGONS, f"has {len(polygons)} polygons, not 1 to {MAX_POLYGONS}")
    for points in (tile.bounds, tile.vertices, tile.detail_vertices):
        _require((np.abs(points) < MAX_COORDINATE).all(), "is damaged (a coordinate is out of range)")
    neighbours = polygons["neighbours"][used]
    _require(
        ((polygons["count"] >= 3) & (polygons["count"] <= MAX_CORNERS)).all()
        and (polygons["vertices"][used] < len(tile.vertices)).all()
        and ((neighbours <= len(polygons)) | (neighbours >= TILE_BORDER)).all(),
        "is damaged (a polygon names a vertex or neighbour that is not there)",
    )
    inner = (neighbours > 0) & (neighbours < TILE_BORDER)
    ends = np.nonzero(used)[0][inner] + 1, neighbours[inner].astype(np.int64)
    _require(
        np.array_equal(np.unique(ends[0] * TILE_BORDER + ends[1]), np.unique(ends[1] * TILE_BORDER + ends[0])),
        "is damaged (its polygons disagree about being neighbours)",
    )
    _require(
        np.array_equal(np.sort(tile.leaves), np.arange(len(polygons))),
        "is damaged (its search tree does not list each polygon once)",
    )


def _check_details(tile: Tile) -> None:
    complaint = "is damaged (its height triangles do not fit its polygons)"
    details = tile.details
    ends = np.cumsum(details["triangles"], dtype=np.int64)
    _require(
        len(details) == len(tile.polygons)
        and ends[-1] == len(tile.detail_triangles)
        and (details["first_triangle"] == ends - details["triangles"]).all()
        and (details["first_vertex"].astype(np.int64) + details["vertices"] <= len(tile.detail_vertices)).all(),
        complaint,
    )
    available = tile.polygons["count"].astype(np.int64) + details["vertices"]
    _require((tile.detail_triangles["corners"] < available[tile.triangle_owners, None]).all(), complaint)


def write_tile(path: Path, tile: Tile, version: int = 2) -> None:
    """Version 1 drops the settings, and is the only one that habitat-sim before 0.2.2 reads."""
    if version not in (1, 2):
        raise OvrlError(f"Cannot write {path} as navmesh version {version!r}; ask for 1 or 2.")
    settings, count = tile.settings, len(tile.polygons)
    links = np.zeros(tile.used_corners.sum(), SECTIONS["links"])  # Detour fills this room on loading
    sections = {name: links if name == "links" else getattr(tile, name) for name in SECTIONS}
    body = b"".join(section.tobytes() for section in sections.values())
    low, high = tile.bounds
    outer = _record(
        SET_HEADER, magic=SET_MAGIC, version=version, tiles=1, origin=low, extent=(high - low)[::2], max_tiles=1,
        max_polygons=count,
    )  # fmt: skip
    values = astuple(settings)
    stored = _record(SETTINGS, numbers=values[:13], switches=values[13:]) if version == 2 else b""
    header = _record(
        TILE_HEADER, reference=1 << (count - 1).bit_length(), size=TILE_HEADER.itemsize - SIZE_STARTS_AT + len(body),
        magic=TILE_MAGIC, version=TILE_VERSION, first_jump=count, height=settings.height, radius=settings.radius,
        climb=settings.climb, bounds=tile.bounds, cells_per_metre=1 / settings.cell_size,
        **{name: len(section) for name, section in sections.items()},
    )  # fmt: skip
    write_bytes(path, outer + stored + header + body)


def _record(layout: np.dtype[np.void], **values: Any) -> bytes:
    record = np.zeros((), layout)
    for name, value in values.items():
        record[name] = value
    return record.tobytes()
