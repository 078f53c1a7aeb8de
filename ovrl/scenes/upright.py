"""Finding a scene's up axis when no config states it: from the navmesh beside it, else from its shape.

Shapes: T triangles, S points sampled on them. Everything is in metres, in the file's own frame.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.navmesh.detour import read_tile
from ovrl.scenes.configs import STAGE_SUFFIX, Placement
from ovrl.scenes.datasets import describe_scene, scene_stem
from ovrl.scenes.mesh import Up

SAMPLES = 40_000
LEVEL_COSINE = 0.9
HEADROOM = 2.1
HEIGHT_WINDOW = 0.3
MIN_FLOOR_AREA = 4.0
MIN_FURNITURE_AREA = 0.15
CLEAR_LEAD = 1.5
HOUSE_FLOOR_AREA = 30.0
USUAL_CEILING = 3.2


def navmesh_box(scene: Path) -> tuple[float, ...] | None:
    """The lower and upper corner of the mesh that the navmesh beside the scene was baked from."""
    for stem in (scene.stem, f"{scene.stem}.basis", scene.name.partition(".")[0]):
        if (path := scene.with_name(f"{stem}.navmesh")).is_file():
            with suppress(OvrlError):  # whoever needs the navmesh itself reports the damage
                return tuple(read_tile(path).bounds.ravel().tolist())
    return None


def is_habitat_download(scene: Path) -> bool:
    return scene.name.endswith(".basis.glb") or describe_scene(scene).dataset != "custom"


def infer_up(scene: Path, corners_T33: NDArray[np.float32]) -> Up:
    if (box := navmesh_box(scene)) and (up := _up_from_box(np.array(box), corners_T33)):
        return up
    direction = up_from_shape(corners_T33)
    if direction in ("+y", "+z"):
        return "y" if direction == "+y" else "z"
    if is_habitat_download(scene):
        return "z"
    if direction is None:
        raise OvrlError(f"{scene} does not show which way is up; pass --up y (most phone scans) or --up z (Habitat's).")
    vector = [int(f"{direction[0]}1") if axis == direction[1] else 0 for axis in "xyz"]
    config = scene_stem(scene) + STAGE_SUFFIX
    fix = f'write {{"up": {vector}}} in {config} beside it, or pass --up y or --up z'
    raise OvrlError(f"{scene} seems to have {direction} up; {fix}.")


def _up_from_box(box_6: NDArray[np.float64], corners_T33: NDArray[np.float32]) -> Up | None:
    points = corners_T33.reshape(-1, 3)
    extremes_23 = np.array([(points[:, axis].min(), points[:, axis].max()) for axis in range(3)]).T
    errors: dict[Up, float] = {}
    for up in ("y", "z"):
        world_23 = np.sort(extremes_23 @ Placement.along(up).matrix.T, axis=0)
        # Some bakers raise the top of the box by the agent's height, so the top is left out.
        errors[up] = float(np.delete(np.abs(world_23.ravel() - box_6), 4).max())
    best, other = sorted(errors, key=errors.__getitem__)
    tolerance = 0.25 + 0.02 * np.ptp(extremes_23, axis=0).max()
    return best if errors[best] < tolerance and errors[other] > 2 * errors[best] + 0.25 else None


@dataclass(frozen=True)
class _Evidence:
    """Areas that speak for one direction being up."""

    floor: float
    """Under one common ceiling height, or low and open to the sky."""
    outdoors: float
    """The open part of `floor`, which may also be a wall that faces a gap in the scan."""
    standing: float
    """With headroom of any height."""
    furniture: float
    """Raised above the floors, under a ceiling."""
    ceiling: float
    """That common height in metres, or 0."""


def up_from_shape(corners_T33: NDArray[np.float32]) -> str | None:
    """The direction, such as "+z", in which the scene has by far the most floor; None if there is no such lead.

    Rooms differ in width but share a ceiling height, which tells floors from walls. Furniture tells them from ceilings.
    """
    edges_T23 = corners_T33[:, 1:] - corners_T33[:, :1]
    normals_T3 = np.cross(edges_T23[:, 0], edges_T23[:, 1])
    doubled_areas_T = np.sqrt(np.einsum("ij,ij->i", normals_T3, normals_T3))
    cumulative_T = np.cumsum(doubled_areas_T, dtype=np.float64)
    if not cumulative_T[-1] > 0:
        return None
    chosen_S = np.searchsorted(cumulative_T, (np.arange(SAMPLES) + 0.5) / SAMPLES * cumulative_T[-1])
    weights_S3 = np.random.default_rng(0).dirichlet(np.ones(3), SAMPLES)
    points_S3 = np.einsum("sc,sck->sk", weights_S3, corners_T33[chosen_S])
    normals_S3 = normals_T3[chosen_S] / doubled_areas_T[chosen_S, None]
    area = float(cumulative_T[-1]) / 2 / SAMPLES
    # Columns wide enough that each surface crossing one leaves several points in it.
    cells_S3 = np.floor((points_S3 - points_S3.min(0)) / max(0.2, (6 * area) ** 0.5)).astype(np.int64)

    evidence = {}
    for axis, name in enumerate("xyz"):
        columns_S = cells_S3[:, axis - 1] * (cells_S3[:, axis - 2].max() + 1) + cells_S3[:, axis - 2]
        for sign, symbol in ((1, "+"), (-1, "-")):
            evidence[symbol + name] = _weigh(columns_S, sign * points_S3[:, axis], sign * normals_S3[:, axis], area)

    best = max(evidence, key=lambda direction: evidence[direction].floor)
    rivals = [found for direction, found in evidence.items() if direction[1] != best[1]]
    if not _leads(evidence[best], rivals):
        return None
    upright, inverted = evidence["+" + best[1]], evidence["-" + best[1]]
    if upright.floor > CLEAR_LEAD * inverted.floor:
        return "+" + best[1]
    is_inverted = inverted.floor > CLEAR_LEAD * upright.floor or (
        inverted.furniture > 2 * upright.furniture and inverted.furniture > MIN_FURNITURE_AREA
    )
    return ("-" if is_inverted else "+") + best[1]


def _leads(best: _Evidence, rivals: list[_Evidence]) -> bool:
    floor, rival_floor = best.floor - best.outdoors / 3, max(rival.floor for rival in rivals)
    if floor < max(MIN_FLOOR_AREA, CLEAR_LEAD * rival_floor):
        return False
    # Under a sloping roof it is two walls that keep a constant distance, so standing room must agree.
    # A house of many small rooms, though, has as much wall as floor.
    is_house = floor > max(HOUSE_FLOOR_AREA, 2 * rival_floor)
    needed = CLEAR_LEAD if best.ceiling > USUAL_CEILING else 0.8 if is_house else 1.1
    return best.standing >= needed * max(rival.standing for rival in rivals)


def _weigh(
    columns_S: NDArray[np.int64], heights_S: NDArray[np.float64], facing_S: NDArray[np.float32], area: float
) -> _Evidence:
    heights_S = heights_S - np.quantile(heights_S, 0.01)
    column_span = 2 * np.ptp(heights_S) + 1
    keys_S = columns_S * column_span + heights_S
    is_top_S, is_underside_S = facing_S > LEVEL_COSINE, facing_S < -LEVEL_COSINE
    tops, top_heights = keys_S[is_top_S], heights_S[is_top_S]
    undersides = np.append(np.sort(keys_S[is_underside_S]), np.inf)
    gaps = undersides[np.searchsorted(undersides, tops + 0.05)] - tops
    is_open = gaps > column_span / 2

    headrooms = gaps[~is_open & (gaps > HEADROOM)]
    outdoors = int(np.sum(is_open & (top_heights < 1.5)))
    support = _neighbours(headrooms, headrooms)
    floor = int(support.max(initial=0)) + outdoors
    ceiling = float(headrooms[support.argmax()]) if len(headrooms) else 0.0
    is_raised = _neighbours(top_heights, top_heights) < _neighbours(heights_S[is_underside_S], top_heights + gaps) / 2
    furniture = int(np.sum(is_raised & ~is_open & (gaps > 1.2)))
    return _Evidence(floor * area, outdoors * area, (len(headrooms) + outdoors) * area, furniture * area, ceiling)


def _neighbours(values: NDArray[np.float64], around: NDArray[np.float64]) -> NDArray[np.int64]:
    """How many of `values` lie in the window about each of `around`."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, around + HEIGHT_WINDOW / 2) - np.searchsorted(ordered, around - HEIGHT_WINDOW / 2)
