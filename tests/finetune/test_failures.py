import math
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from ovrl.sim.backend import open_backend
from ovrl.tasks.definitions import IMAGENAV, OBJECTNAV
from ovrl.tasks.episode_records import Episode, goal_heading
from ovrl_finetune.evaluation.failures import RULES, failure_kind, hacks_reward
from ovrl_finetune.evaluation.trajectories import retrace

FACING_NORTH = next(index for index in range(1000) if goal_heading(index) < 0.02)
FACING_SOUTH = next(index for index in range(1000) if abs(goal_heading(index) - math.pi) < 0.02)


@pytest.fixture(scope="module")
def stage(hall, tmp_path_factory):
    """A 12 m hall. To the north a pattern repeats every 4 m, and to the south is a plain wall. There is no wall in the
    east. A partition at x = -3 has a gap of 0.55 m at z = 0."""

    def box(low, high, colour):
        part = trimesh.creation.box(bounds=[low, high])
        part.visual.vertex_colors = colour
        return part

    rng = np.random.default_rng(0)
    colours = rng.integers(256, size=(8, 6, 3), dtype=np.uint8)
    parts = [
        box([x / 2, y / 2, -6.2], [x / 2 + 0.5, y / 2 + 0.5, -6], colours[x % 8, y])
        for x in range(-12, 12)
        for y in range(6)
    ]
    plain = [([-6, -0.2, -6], [6, 0, 6]), ([-6, 3, -6], [6, 3.2, 6]), ([-6, 0, 6], [6, 3, 6.2])]
    parts += [box(*bounds, [200, 200, 200]) for bounds in plain]
    parts += [box([-3.1, 0, low], [-3, 3, high], [90, 60, 30]) for low, high in ((-4, -0.275), (0.275, 4))]
    mesh = trimesh.util.concatenate(parts)
    mesh.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    folder = tmp_path_factory.mktemp("stage")
    mesh.export(folder / "stage.glb")
    shutil.copy(hall.with_suffix(".scene_dataset_config.json"), folder)

    with closing(open_backend()) as backend:

        def play(start, degrees, goal, actions, heading=FACING_NORTH, task=IMAGENAV):
            points = backend.pathfinder(folder / "stage.glb", task.body).snap([[x, 0, z] for x, z in (start, goal)])
            episode = Episode(heading, "", points[0], math.radians(degrees), points[1:])
            return retrace(task, backend, [(folder / "stage.glb", episode, actions)])[0]

        yield play


STAGED = {
    "blank goal": ((0, -3), 0, (0, 5), "0", FACING_SOUTH),
    "nearly reached": ((0, -2), 0, (0, -4.3), "11110"),
    "did not stop": ((0, -2), 0, (0, -3.5), "1111" + "2" * 6 + "1" * 12 + "0"),
    "stuck at a narrow passage": ((-2.5, 0.5), 90, (-5, -1), "1" * 14 + "0", FACING_NORTH, OBJECTNAV),
    "slightly far": ((0, -1), 0, (0, -4.3), "11110"),
    "hole in the scene": ((4, 0), -90, (0, -4.3), "11110"),
    "looked similar": ((4, -4), 0, (0, -5), "11110"),
    "exploration failure": ((0, 3), 180, (0, -4.3), "11110"),
    "other": ((0, -2), 180, (0, -4.3), "0"),
}


@pytest.mark.parametrize("kind", RULES)
def test_each_rule_has_a_staged_episode(stage, kind):
    assert failure_kind(stage(*STAGED[kind])) == kind


def test_bumping_into_a_wall_in_the_open_is_not_a_narrow_passage(stage):
    assert failure_kind(stage((0, 5.5), 180, (0, -5), "1" * 14 + "0", task=OBJECTNAV)) == "exploration failure"


@pytest.mark.parametrize(("loops", "flagged"), [(1, False), (3, True)])
def test_looping_through_the_goal_radius_is_flagged(stage, loops, flagged):
    walk = stage((0, -3.1), 180, (0, -2), ("1" + "2" * 6) * 2 * loops, task=replace(IMAGENAV, max_steps=14 * loops))
    assert hacks_reward(walk) == flagged
