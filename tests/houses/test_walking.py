"""Both bodies on navmeshes baked from the houses' own triangles."""

import numpy as np
import pytest

from ovrl.navmesh.mesh import NavMesh
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY
from ovrl.sim.oracle import plan
from ovrl_collect.houses.house import build_surfaces, design_house
from ovrl_collect.houses.space import Rect
from ovrl_collect.houses.targets import CATEGORIES


def check_house(house):
    surfaces, rooms = build_surfaces(house), house.plan.rooms
    assert len(surfaces.faces_F3) < 40_000
    for body in (IMAGENAV_BODY, OBJECTNAV_BODY):
        navmesh = NavMesh.bake(surfaces.positions_V3[surfaces.faces_F3].astype(np.float32), body.height, body.radius)
        x, z = house.plan.doors[0].rect.centre
        start = navmesh.snap([x, 0.0, z])[0]
        points = navmesh.random_points(3000, np.random.default_rng(0))
        reached = np.isfinite(navmesh.distance(points, start))

        heights = np.abs(points[:, 1:2] - [0.0, rooms[-1].level]).min(1)
        stairs = house.plan.stairs.footprint().grown(0.6) if house.plan.stairs else Rect(0, 0, 0, 0)
        assert (heights[reached & ~within(points, stairs)] < 0.3).all(), "furniture can be climbed"
        assert reached[heights < 0.3].mean() > 0.97, "floor is cut off"

        for room in rooms:
            here = points[reached & within(points, room.inside) & (np.abs(points[:, 1] - room.level) < 0.3)]
            assert len(here), f"the {room.kind} cannot be reached"
            goals = navmesh.goal_set(here[:1])
            assert plan(navmesh, goals, start, 0.0, radius=0.25, sliding=False).arrived, f"stuck before the {room.kind}"
        for placed, index in house.items:
            if placed.piece.category in CATEGORIES:
                near = reached & within(points, placed.rect.grown(0.9)) & within(points, rooms[index].inside)
                assert (np.abs(points[near, 1] - rooms[index].level) < 0.3).any(), f"{placed.piece.category} is shut in"


def within(points, rect):
    x, z = points[:, 0], points[:, 2]
    return (rect.x0 < x) & (x < rect.x1) & (rect.z0 < z) & (z < rect.z1)


@pytest.mark.parametrize("floors", [1, 2])
def test_every_room_and_goal_can_be_walked_to(designs, floors):
    for house in [house for house in designs if house.plan.rooms[-1].floor == floors - 1][:2]:
        check_house(house)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200))
def test_over_200_seeds(seed):
    check_house(design_house(seed))
