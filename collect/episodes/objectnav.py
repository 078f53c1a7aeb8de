"""ObjectNav's goal objects, their view points, and episodes that seek them.

Shapes: C cells, V view points, S surface samples, T triangles, N points, H x W pixels.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ovrl.scenes.categories import CATEGORIES, category_of
from ovrl.scenes.mesh import Up
from ovrl.scenes.semantics import read_instances, read_semantic_mesh, triangle_instances
from ovrl.sim.backend import OBJECTNAV_BODY, OBJECTNAV_CAMERA, Backend, Camera

from .places import Places, Record, in_turn, rotation, rounded, start_record, yaw_towards

VIEW_DISTANCE = 1.0
"""Horizontal metres from the object's surface."""
MAX_HEIGHT, MAX_DEPTH = 2.0, 0.3
"""How far an object's centre may be above and below the floor from which it is viewed."""
VIEW_CAMERA = Camera(width=15, height=11, hfov=OBJECTNAV_CAMERA.hfov)
"""Odd sizes put one ray straight at the object."""
SURFACE_SAMPLES = 1000
MIN_START_DISTANCE, MAX_START_DISTANCE = 1.0, 30.0
SAME_FLOOR = 0.5
ROUNDS = 8


@dataclass(frozen=True)
class GoalObject:
    id: int
    category: str
    centre_3: NDArray[np.float64]
    cells_V: NDArray[np.intp]
    """The view points, as cells of the floor."""
    points_V3: NDArray[np.float64]
    distances_V: NDArray[np.float64]
    """From each view point to the object."""
    shares_V: NDArray[np.float64]
    """Of the frame that the object fills."""

    def record(self) -> Record:
        yaws_V = yaw_towards(self.centre_3 - self.points_V3)
        views = zip(self.points_V3.tolist(), yaws_V.tolist(), self.shares_V.round(3).tolist(), strict=True)
        return {
            "position": self.centre_3.tolist(),
            "radius": None,
            "object_id": self.id,
            "object_name": f"{self.category}_{self.id}",
            "object_category": self.category,
            "view_points": [
                {"agent_state": {"position": point, "rotation": rotation(yaw)}, "iou": share}
                for point, yaw, share in views
            ],
        }


def find_goal_objects(backend: Backend, scene: Path, up: Up | None, places: Places) -> dict[str, list[GoalObject]]:
    """The instances that have view points, by category."""
    instances = read_instances(scene)
    mesh = read_semantic_mesh(scene, up)
    instance_T = triangle_instances(mesh, instances)
    found: dict[str, list[GoalObject]] = {category: [] for category in CATEGORIES}
    for identity, instance in sorted(instances.items()):
        if (category := category_of(instance.category)) and (instance_T == identity).any():
            surface_S3 = _sample_surface(mesh.triangles[instance_T == identity])
            if goal := _with_view_points(backend, scene, places, identity, category, surface_S3):
                found[category].append(goal)
    return {category: goals for category, goals in found.items() if goals}


def _sample_surface(triangles_T33: NDArray[np.float32]) -> NDArray[np.float64]:
    corners_T33, rng = triangles_T33.astype(np.float64), np.random.default_rng(0)
    edges_T23 = corners_T33[:, 1:] - corners_T33[:, :1]
    areas_T = np.linalg.norm(np.cross(edges_T23[:, 0], edges_T23[:, 1]), axis=1) + 1e-12
    chosen_S = rng.choice(len(areas_T), SURFACE_SAMPLES, p=areas_T / areas_T.sum())
    return np.einsum("sc,scd->sd", rng.dirichlet(np.ones(3), SURFACE_SAMPLES), corners_T33[chosen_S])


def _with_view_points(
    backend: Backend, scene: Path, places: Places, identity: int, category: str, surface_S3: NDArray[np.float64]
) -> GoalObject | None:
    points_C3 = rounded(places.floor.points_C3)
    centre_3 = rounded(np.median(surface_S3, axis=0))  # labels in scans have stray triangles, which a mean would follow
    heights_C = centre_3[1] - points_C3[:, 1]
    cells_N = np.flatnonzero(places.inside_C & (heights_C > -MAX_DEPTH) & (heights_C < MAX_HEIGHT))
    distances_N, _ = KDTree(surface_S3[:, ::2]).query(points_C3[cells_N, ::2], distance_upper_bound=VIEW_DISTANCE)
    cells_N, distances_N = cells_N[np.isfinite(distances_N)], distances_N[np.isfinite(distances_N)]
    if not len(cells_N):
        return None
    eyes_N3 = points_C3[cells_N] + (0, OBJECTNAV_BODY.eye_height, 0)
    sights_N3 = centre_3 - eyes_N3
    pitches_N = np.arctan2(sights_N3[:, 1], np.hypot(sights_N3[:, 0], sights_N3[:, 2]))
    frames = backend.render(
        [scene] * len(cells_N), eyes_N3, yaw_towards(sights_N3), pitches_N, VIEW_CAMERA, semantic=True
    )
    assert frames.semantic is not None
    shares_N = (frames.semantic.cpu().numpy() == identity).mean((1, 2))
    if not (sees_N := shares_N > 0).any():
        return None
    cells_V = cells_N[sees_N]
    return GoalObject(identity, category, centre_3, cells_V, points_C3[cells_V], distances_N[sees_N], shares_N[sees_N])


def view_points(goals: list[GoalObject]) -> NDArray[np.float64]:
    return np.concatenate([goal.points_V3 for goal in goals])


def objectnav_episodes(
    places: Places, objects: dict[str, list[GoalObject]], count: int, rng: np.random.Generator
) -> list[Record]:
    """Equally many of each category, as far as the scene allows. Some instance is on the start's floor."""
    found: dict[str, list[Record]] = {str(category): [] for category in rng.permutation(list(objects))}
    points = {category: view_points(goals) for category, goals in objects.items()}
    goal_sets = {category: places.floor.pathfinder.goal_set(points[category]) for category in objects}
    for _ in range(ROUNDS):
        for category, records in found.items():
            starts_N3 = places.draw(8 + 2 * count // len(found), rng)
            levels = np.unique(points[category][:, 1].round(1))
            starts_N3 = starts_N3[(np.abs(starts_N3[:, 1:2] - levels) < SAME_FLOOR).any(1)]
            for start_3, distance in zip(starts_N3, goal_sets[category].distance(starts_N3), strict=True):
                if MIN_START_DISTANCE <= distance <= MAX_START_DISTANCE:
                    records.append(start_record(start_3, distance, rng) | {"object_category": category})
        if all(len(records) * len(found) >= count for records in found.values()):
            break
    return in_turn(found.values(), count)
