import gzip
import json
import math
import re
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from ovrl import OvrlError, load_episodes
from ovrl.scenes.categories import category_of
from ovrl.scenes.datasets import SceneFile
from ovrl.sim.backend import Action, open_backend
from ovrl.sim.motion import move
from ovrl.sim.oracle import plan
from ovrl.tasks.definitions import IMAGENAV, OBJECTNAV
from ovrl_collect.episodes import demonstrations, making, searcher
from ovrl_collect.episodes.command import main
from ovrl_collect.episodes.config import EpisodesConfig
from ovrl_collect.episodes.floor import Floor
from ovrl_collect.episodes.generation import plan_jobs
from ovrl_collect.episodes.imagenav import BANDS

FEW = {"imagenav": 6, "objectnav": 0, "demonstrations": 0, "validation": 3}


def generate(scenes, out, **settings):
    settings = {"up": "y", "workers": 0} | settings
    main([f"--scenes={scenes}", f"--out={out}", *(f"--{k}={v}" for k, v in settings.items() if v is not None)])
    return out


def with_pathfinders(folder, task):
    episodes = load_episodes(folder)
    with closing(open_backend(up=episodes.up)) as backend:
        for episode in episodes:
            yield episode, backend.pathfinder(episodes.scene_path(episode.scene_id), task.body)


def replay(pathfinder, episode, actions, task):
    """Positions [T, 3], yaws [T] and collisions [T] after each action."""
    state, states = (episode.start_position[None], np.array([episode.start_yaw]), np.zeros(1)), []
    for action in actions:
        *state, collided = move(pathfinder, *state, np.array([action]), task.body.sliding)
        states.append((state[0][0], state[1][0], collided[0]))
    return map(np.array, zip(*states, strict=True))


def unsolved(folder, task):
    failures = []
    for episode, pathfinder in with_pathfinders(folder, task):
        goals, actions = pathfinder.goal_set(episode.goals), episode.actions
        if actions is None:
            limits = {"radius": task.success_distance, "sliding": task.body.sliding, "max_steps": task.max_steps - 1}
            actions = [*plan(pathfinder, goals, episode.start_position, episode.start_yaw, **limits).actions, 0]
        positions, _, _ = replay(pathfinder, episode, actions, task)
        if not (len(actions) <= task.max_steps and goals.distance(positions[-1:])[0] < task.success_distance):
            failures.append((episode.scene_id, episode.id))
    return failures


@pytest.fixture(scope="module")
def made(flat, tmp_path_factory):
    out = tmp_path_factory.mktemp("made")
    return generate(flat, out, imagenav=30, objectnav=30, demonstrations=60, validation=9)


def test_imagenav_episodes_fill_the_bands_that_fit(made):
    bands = Counter()
    for episode, pathfinder in with_pathfinders(made / "imagenav/train", IMAGENAV):
        low, high = BANDS[episode.difficulty]
        distance = pathfinder.distance(episode.start_position[None], episode.goals)[0]
        assert low < distance < high and distance == pytest.approx(episode.geodesic_distance, abs=1e-3)
        assert pathfinder.is_navigable([episode.start_position, *episode.goals]).all()
        assert episode.start_position[1] < 0.3, "on the roof or the furniture"
        bands[episode.difficulty] += 1
    assert bands == {"easy": 10, "medium": 10, "hard": 10}


def test_view_points_are_within_a_metre_and_in_sight(made):
    goals = {episode.category: episode.goals for episode in load_episodes(made / "objectnav/train")}
    assert set(goals) == {"sofa", "toilet", "tv_monitor"}
    x, _, z = goals["toilet"].T
    assert np.hypot(x - x.clip(4.2, 4.6), z - z.clip(0.1, 0.8)).max() <= 1.0
    assert x.min() > 4.1, "the other side of the partition is near enough, but cannot see it"


def test_stopping_anywhere_within_reach_of_the_object_succeeds(made):
    episode, pathfinder = next(
        each for each in with_pathfinders(made / "objectnav/train", OBJECTNAV) if each[0].category == "sofa"
    )
    points = pathfinder.random_points(20_000, np.random.default_rng(0))
    x, y, z = points.T
    apart = np.where(y < 0.3, np.hypot(x - x.clip(0.1, 2.1), z - z.clip(0.1, 1.0)), np.nan)
    goals = pathfinder.goal_set(episode.goals)
    assert (apart < 0.9).sum() > 100 and goals.distance(points[apart < 0.9]).max() < 0.1
    assert goals.distance(points[apart > 1.1]).min() >= 0.1


def test_objectnav_starts_are_a_metre_from_any_view_point(made):
    categories = Counter()
    for episode, pathfinder in with_pathfinders(made / "objectnav/train", OBJECTNAV):
        distance = pathfinder.goal_set(episode.goals).distance(episode.start_position[None])[0]
        assert distance >= 1 and distance == pytest.approx(episode.geodesic_distance, abs=1e-3)
        categories[episode.category] += 1
    assert list(categories.values()) == [10, 10, 10]


@pytest.mark.parametrize("task", [IMAGENAV, OBJECTNAV], ids=lambda task: task.name)
def test_the_oracle_solves_every_episode(made, task):
    assert len(load_episodes(made / task.name / "val")) == 9
    assert unsolved(made / task.name / "val", task) == []


def test_demonstrations_replay_as_recorded_and_end_facing_the_object(made):
    centres = {"sofa": (1.1, 0.55), "toilet": (4.4, 0.45), "tv_monitor": (7.85, 2.0)}
    collisions = 0
    for episode, pathfinder in with_pathfinders(made / "demonstrations/train", OBJECTNAV):
        positions, yaws, collided = replay(pathfinder, episode, episode.actions, OBJECTNAV)
        assert np.abs(positions - episode.recorded_positions).max() < 1e-3
        assert pathfinder.goal_set(episode.goals).distance(positions[-1:])[0] < 0.1
        east, south = centres[episode.category] - positions[-1, ::2]
        assert abs(math.remainder(math.atan2(-east, -south) - yaws[-1], math.tau)) < math.radians(25)
        assert (episode.actions[1:][collided[:-1]] != Action.MOVE_FORWARD).all()
        collisions += collided.sum()
    demonstrations = load_episodes(made / "demonstrations/train")
    assert (len(demonstrations), demonstrations.scripted, demonstrations.dropped) == (60, True, {})
    assert 0 < collisions < 60


def test_a_search_does_not_know_where_the_object_is(flat, monkeypatch):
    start = {"start_position": [1.0, 0.2, 2.0], "start_rotation": [0, 0, 0, 1], "info": {}}
    twins = [start | {"object_category": category} for category in ("toilet", "tv_monitor")]
    monkeypatch.setattr(demonstrations, "objectnav_episodes", lambda *_: twins)
    for chance in ("LATE_CHANCE", "BUMP_CHANCE"):
        monkeypatch.setattr(searcher, chance, 0)
    with closing(open_backend(up="y")) as backend:
        places = making.Places(backend, flat, OBJECTNAV.body)
        objects = making.find_goal_objects(backend, flat, "y", places)
        records, _ = making.Demonstrator(backend, flat, places, objects).demonstrate(2, np.random.default_rng(0))
    pairs = zip(*(record["reference_replay"] for record in records), strict=False)
    parting = next(first for first, second in pairs if first != second)
    assert parting["agent_state"]["position"][0] > 2.5, "the two searches part only once the doorway shows the TV"


def test_files_hold_only_the_fields_that_habitat_lab_accepts(made):
    accepted = {"episode_id", "scene_id", "start_position", "start_rotation", "info", "goals", "object_category"}
    for part, more in [("objectnav", set()), ("demonstrations", {"reference_replay"})]:
        document = json.loads(gzip.decompress((made / part / "train/content/flat.json.gz").read_bytes()))
        assert set(document["episodes"][0]) == accepted | more
        assert "flat.glb_sofa" in document["goals_by_category"]
    steps = document["episodes"][0]["reference_replay"]
    assert steps[0]["action"] == steps[-1]["action"] == "STOP" and document["episodes"][0]["info"]["scripted"]


def test_validation_depends_on_neither_the_seed_nor_the_training_counts(flat, made, tmp_path, capsys):
    other = generate(flat, tmp_path / "out", imagenav=30, objectnav=3, demonstrations=0, validation=9, seed=5)
    said = capsys.readouterr().out
    for task in ("imagenav", "objectnav"):
        assert load_episodes(other / task / "val").digest == load_episodes(made / task / "val").digest
        assert load_episodes(made / task / "val").digest in said
    assert load_episodes(other / "imagenav/train").digest != load_episodes(made / "imagenav/train").digest
    assert "preset custom" in said and "share the scenes" in said and "flat: too small for the extra band" in said


def test_a_run_resumes_and_follows_its_scenes(flat, tmp_path, capsys, monkeypatch):
    scenes, out = tmp_path / "work/scenes", tmp_path / "work/out"
    for name in ("train/a", "train/b", "train/c", "val/d"):
        (scenes / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(flat, scenes / f"{name}.glb")
    (scenes / "train/c.glb").write_bytes(flat.read_bytes()[:500])
    done, make = [], making.make_scene_episodes

    def watched(job, config):
        done.append(job.scene.name)
        if done == ["a", "b"]:
            raise KeyboardInterrupt
        return make(job, config)

    monkeypatch.setattr(making, "make_scene_episodes", watched)
    with pytest.raises(KeyboardInterrupt):
        generate(scenes, out, **FEW)
    with pytest.raises(OvrlError, match=r"no train\.json\.gz"):
        load_episodes(out / "imagenav/train")
    generate(scenes, out, **FEW)
    said = capsys.readouterr().out
    assert done.count("a") == 1 and re.search(r"FAILED c: .*c\.glb", said) and "d: no labels" in said
    assert load_episodes(out / "imagenav/train").counts == {"train/a.glb": 6, "train/b.glb": 6}
    assert load_episodes(out / "imagenav/val").counts == {"val/d.glb": 3}

    done.clear()
    (scenes / "train/a.glb").rename(scenes / "train/c.glb")
    trimesh.load(flat).apply_translation([1, 0, 0]).export(scenes / "val/d.glb")
    generate(scenes, out, **FEW)
    assert done == ["c", "d"]
    moved = load_episodes((tmp_path / "work").rename(tmp_path / "moved") / "out/imagenav/train")
    assert [moved.scene_path(each) for each in moved.scene_ids] == [
        tmp_path / f"moved/scenes/train/{n}.glb" for n in "bc"
    ]


def test_workers_write_the_same_bytes(flat, tmp_path):
    (tmp_path / "scenes").mkdir()
    for name in "ab":
        shutil.copy(flat, tmp_path / f"scenes/{name}.glb")
    outs = [generate(tmp_path / "scenes", tmp_path / f"out{workers}", **FEW, workers=workers) for workers in (0, 2)]
    alone, together = ({path.relative_to(out): path.read_bytes() for path in out.rglob("*.gz")} for out in outs)
    assert len(alone) == 6 and alone == together


def test_a_real_scan_gets_episodes(shared, tmp_path):
    out = generate(shared / "samples/scenes/polycam-room.glb", tmp_path / "out", **FEW, up=None)
    assert len(load_episodes(out / "imagenav/train")) == 6 and unsolved(out / "imagenav/train", IMAGENAV) == []


def test_a_scene_that_fits_no_episode_is_refused_and_leaves_nothing(tmp_path):
    trimesh.creation.box(extents=(1.3, 0.1, 1.3)).export(tmp_path / "cupboard.glb")
    with pytest.raises(OvrlError, match=r"cupboard: .*too small for the easy band"):
        generate(tmp_path / "cupboard.glb", tmp_path / "out", **FEW)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--imagenav=-1"], "imagenav is -1"),
        (["--demonstrations=1000000"], "at most 100,000"),
        ([f"--{name}=0" for name in FEW], "nothing to make"),
        (["--preset=custom"], "give SCENES="),
        (["--preset=paper"], "give SCENES="),
        (["--scenes=nowhere"], "does not exist"),
    ],
)
def test_bad_settings_are_refused(flags, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OvrlError, match=cause):
        main(flags)
    assert not any(tmp_path.iterdir())


def test_held_out_scenes_never_get_training_episodes():
    scenes = [SceneFile(Path(f"{split}.glb"), str(split), "custom", split) for split in ("train", None, "val", "test")]
    splits = [{part.split for part in job.counts} for job in plan_jobs(EpisodesConfig(), Path(), scenes)]
    assert splits == [{"train"}, {"train"}, {"val"}, {"val"}]


def test_labels_map_to_categories_as_whole_names():
    labels = ["couch", " Potted  Plant", "TV", "tv_monitor", "armchair", "tv stand", "toilet paper", "bed sheet"]
    assert list(map(category_of, labels)) == ["sofa", "plant", "tv_monitor", "tv_monitor", "chair", None, None, None]


def test_the_lattice_covers_both_floors_and_joins_them_as_the_navmesh_does(house):
    with closing(open_backend()) as backend:
        pathfinder = backend.pathfinder(house / "house.glb", OBJECTNAV.body)
    floor, rng = Floor(pathfinder), np.random.default_rng(0)
    points = pathfinder.random_points(2000, rng)
    assert KDTree(floor.points_C3 * (1, 0.1, 1)).query(points * (1, 0.1, 1))[0].max() < 0.09
    assert pathfinder.is_navigable(floor.points_C3).all()
    first, second = rng.integers(len(floor.points_C3), size=(2, 500))
    joined = np.isfinite(pathfinder.distance(floor.points_C3[first], floor.points_C3[second]))
    assert (joined == (floor.islands_C[first] == floor.islands_C[second])).all()
    assert np.abs(floor.points_C3[first, 1] - floor.points_C3[second, 1])[joined].max() > 2


@pytest.mark.slow
def test_over_200_houses_every_episode_is_solvable_and_every_demonstration_succeeds(tmp_path):
    from ovrl_collect.houses.writing import write_house

    for seed in range(200):
        write_house(tmp_path / "houses", seed)
    counts = {"imagenav": 4, "objectnav": 6, "demonstrations": 6, "validation": 0}
    out = generate(tmp_path / "houses", tmp_path / "out", **counts, up="z", workers=None)
    for kind, task in [("imagenav", IMAGENAV), ("objectnav", OBJECTNAV), ("demonstrations", OBJECTNAV)]:
        assert len(load_episodes(out / kind / "train")) == 200 * counts[kind]
        assert unsolved(out / kind / "train", task) == []


@pytest.mark.slow
def test_the_validation_split_is_the_documented_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["--imagenav=0", "--objectnav=0", "--demonstrations=0", "--out=out"])
    page = (Path(__file__).parents[2] / "docs/episodes.md").read_text()
    for task in (IMAGENAV, OBJECTNAV):
        episodes = load_episodes(tmp_path / "out" / task.name / "val")
        assert list(episodes.counts.values()) == [30] * 20 and episodes.digest in page
        assert unsolved(episodes.path, task) == []
