"""The 2D map and the planner, in generated houses with one floor."""

from contextlib import closing

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial import KDTree

from ovrl.mapping.grid import CELL_METRES, EXPLORED, OBSTACLE, OBSTACLE_METRES, SIDE, cells_of
from ovrl.mapping.labels import SimulatorLabels
from ovrl.mapping.planner import HEADINGS, Planner
from ovrl.scenes.categories import CATEGORIES, category_of
from ovrl.scenes.semantics import read_instances, read_semantic_mesh, triangle_instances
from ovrl.sim.backend import OBJECTNAV_BODY, Action, open_backend
from ovrl.sim.motion import move
from ovrl.sim.oracle import plan
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.sensors import gps_and_compass
from ovrl_collect.houses.writing import write_house
from ovrl_finetune.modular.config import ModularAgentConfig
from ovrl_finetune.modular.mapper import Mapper


@pytest.fixture(scope="module")
def backend():
    with closing(open_backend()) as backend:
        yield backend


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    return [write_house(tmp_path_factory.mktemp("house"), seed, rooms) for seed, rooms in ((11, 4), (12, 5))]


def surface(triangles, per_square_metre=4000):
    """Points all over the triangles."""
    rng = np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
    owners = np.repeat(np.arange(len(areas)), np.ceil(areas * per_square_metre).astype(int))
    return np.einsum("pc,pcd->pd", rng.dirichlet(np.ones(3), len(owners)), triangles[owners]), owners


def floor_points(pathfinder, count, rng):
    """On the ground, and connected."""
    points = pathfinder.random_points(4 * count, rng)
    points = points[np.abs(points[:, 1] - np.median(points[:, 1])) < 0.1]
    return max((points[np.isfinite(pathfinder.goal_set(each[None]).distance(points))] for each in points[:4]), key=len)[
        :count
    ]


def test_the_map_of_a_walk_agrees_with_the_house(backend, houses):
    scene, pathfinder = houses[0], backend.pathfinder(houses[0], OBJECTNAV_BODY)
    start, *stops = floor_points(pathfinder, 7, np.random.default_rng(0))
    positions, yaws = [start], [0.7]
    for stop in stops:
        walk = plan(pathfinder, pathfinder.goal_set(stop[None]), positions[-1], yaws[-1], radius=0.3, sliding=False)
        positions, yaws = [*positions, *walk.positions], [*yaws, *walk.yaws]
    mapper, slot = Mapper(1, 6, ModularAgentConfig(camera_height=96), torch.device("cpu")), np.arange(1)
    labeller = SimulatorLabels(backend, list(CATEGORIES))
    mapper.begin(slot, [1])

    def in_episode_frame(points, headings=0.0):
        return gps_and_compass(points, np.broadcast_to(headings, len(points)), start, np.full(len(points), 0.7))

    for position, yaw in zip(positions, yaws, strict=True):
        frames = backend.render(
            [scene], OBJECTNAV.eyes(position[None]), [yaw], None, mapper.camera, depth=True, semantic=True
        )
        mapper.add(slot, in_episode_frame(position[None], yaw), frames.depth, labeller([scene], frames))

    def cells(points):
        return in_episode_frame(points)[:, :2] * (-1, 1) / CELL_METRES + SIDE // 2

    def share_near(some, others):
        return np.mean(KDTree(others).query(some, distance_upper_bound=1.5)[0] < np.inf)

    layers, mesh, instances = mapper.grid.layers[0].numpy(), read_semantic_mesh(scene), read_instances(scene)
    points, owners = surface(mesh.triangles, 1500)
    heights, mapped = points[:, 1] - start[1], np.argwhere(layers[OBSTACLE]) + 0.5
    true = cells(points[(heights > OBSTACLE_METRES[0]) & (heights < OBSTACLE_METRES[1])])
    assert len(mapped) > 500 and share_near(mapped, true) > 0.99
    seen = ndimage.binary_erosion(layers[EXPLORED])[*true.astype(int).T]
    assert share_near(true[seen], mapped) > 0.8

    names = {key: category_of(instance.category) for key, instance in instances.items()}
    kinds, found = np.array([names.get(key) for key in triangle_instances(mesh, instances).tolist()])[owners], 0
    for name, layer in zip(CATEGORIES, layers[EXPLORED + 1 :], strict=True):
        if layer.any():
            found += 1
            assert share_near(np.argwhere(layer) + 0.5, cells(points[kinds == name])) > 0.99
    assert found >= 3


def known_map(scene, floor):
    points, _ = surface(read_semantic_mesh(scene).triangles)
    heights = points[:, 1] - floor
    cells = cells_of(points[(heights > OBSTACLE_METRES[0]) & (heights < OBSTACLE_METRES[1])]).astype(int)
    corner = cells.min(0) - 12
    obstacles = np.zeros(cells.max(0) - corner + 13, bool)
    obstacles[*(cells - corner).T] = True
    return corner, obstacles


def drive(pathfinder, corner, obstacles, start, goal):
    """Where the planner stops, if it does."""
    planner, pose, walked = Planner(), (start[None], np.zeros(1), np.zeros(1)), np.zeros_like(obstacles)
    for _ in range(OBJECTNAV.max_steps):
        here, heading = cells_of(pose[0][0]), round(pose[1][0] / (2 * np.pi) * HEADINGS) % HEADINGS
        walked[*(here - corner).astype(int)] = True
        action = planner.act(corner, obstacles, walked, here, heading, cells_of(goal)[None])
        if action in (None, Action.STOP):
            return pose[0][0] if action is not None else None
        pose = move(pathfinder, *pose, [action], sliding=False)[:3]
    return None


@pytest.mark.parametrize("goals", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_the_planner_reaches_goals_on_a_known_map(backend, houses, goals):
    reached = []
    for scene in houses:
        pathfinder = backend.pathfinder(scene, OBJECTNAV_BODY)
        points = floor_points(pathfinder, 2 * goals, np.random.default_rng(1))
        corner, obstacles = known_map(scene, points[0, 1])
        for start, goal in points.reshape(-1, 2, 3):
            end = drive(pathfinder, corner, obstacles, start, goal)
            reached.append(end is not None and pathfinder.distance(end[None], goal[None])[0] < 0.3)
    print(f"reached {sum(reached)} of {len(reached)}")
    assert len(reached) == 2 * goals and np.mean(reached) >= 0.95


def test_the_planner_feels_its_way_round_what_its_map_lacks(backend, houses):
    pathfinder = backend.pathfinder(houses[0], OBJECTNAV_BODY)
    points = floor_points(pathfinder, 200, np.random.default_rng(2))
    corner, obstacles = known_map(houses[0], points[0, 1])
    starts, goals = np.repeat(points, len(points), 0), np.tile(points, (len(points), 1))
    close = np.linalg.norm(starts - goals, axis=1) < 1.5
    starts, goals = starts[close], goals[close]
    detours = pathfinder.distance(starts, goals) - np.linalg.norm(starts - goals, axis=1)
    blocked = np.flatnonzero((detours > 0.15) & (detours < 0.5))[::7][:6]
    assert len(blocked) == 6
    assert all(drive(pathfinder, corner, obstacles & False, starts[i], goals[i]) is not None for i in blocked)


def test_a_walled_in_goal_has_no_route():
    obstacles = np.zeros((60, 60), bool)
    obstacles[10:30, 10:30] = True
    obstacles[11:29, 11:29] = False
    arguments = np.zeros(2, int), obstacles, obstacles & False, np.array([50.5, 50.5]), 0
    assert Planner().act(*arguments, np.array([[20.5, 20.5]])) is None
    assert Planner().act(*arguments, np.array([[35.5, 50.5]])) == Action.MOVE_FORWARD
