"""Choosing scenes, cutting shards and handing them out."""

from collections import Counter, deque
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ovrl.errors import OvrlError
from ovrl.runs.config import parse
from ovrl.scenes.datasets import SceneFile
from ovrl.scenes.selection import select_paper_scenes, select_scenes
from ovrl.scenes.splits import GIBSON_TRAIN, GIBSON_VAL
from ovrl.shards.manifest import Shard
from ovrl_collect.hgsp.config import CollectConfig
from ovrl_collect.hgsp.dataset import describe
from ovrl_collect.hgsp.plan import LARGEST_SHARD, Plan
from ovrl_collect.hgsp.receipts import Receipt
from ovrl_collect.hgsp.scheduling import JobQueue, Layout, lay_out

GIB = 1 << 30


def scene_files(names, dataset="custom", split=None):
    return [SceneFile(Path(f"{name}.glb"), name, dataset, split) for name in names]


def own_scans(count):
    return select_scenes(scene_files(f"scan{number}" for number in range(count)), Path(), set_aside=True)


def frames_by_scene(plan, held_out=False):
    frames = Counter()
    for job in plan.jobs:
        frames[job.scene] += job.frames * (job.held_out == held_out)
    return +frames


def paper_files():
    hm3d = scene_files((f"{number:05d}-id" for number in range(800)), "hm3d", "train")
    return hm3d + scene_files(GIBSON_TRAIN, "gibson", "train") + scene_files(GIBSON_VAL, "gibson", "val")


def test_the_paper_plan_is_even_and_exact():
    config = parse("collect", CollectConfig, [], "paper")
    plan = Plan(select_paper_scenes(paper_files()), config.training_total(872), config.held_out_total(872))
    assert sum(not job.held_out for job in plan.next_round({})) == 872
    assert frames_by_scene(plan).total() == 1_450_000 and set(frames_by_scene(plan).values()) == {1662, 1663}
    assert set(frames_by_scene(plan, held_out=True)) == set(GIBSON_VAL)
    assert len(plan.next_round({"00007-id"})) == 12  # one failure does not have every scene loaded again
    assert frames_by_scene(plan).total() == 1_450_000 and max(frames_by_scene(plan).values()) < 1850


@pytest.mark.parametrize(
    ("absent", "failed", "options", "name"),
    [(0, {}, [], "HGSP"), (1, {}, [], "frames"), (0, {"Adrian": ""}, [], "frames"), (0, {}, ["--size=256"], "frames")],
)
def test_only_the_whole_recipe_is_called_hgsp(absent, failed, options, name):
    config, selection = parse("collect", CollectConfig, options, "paper"), select_paper_scenes(paper_files()[absent:])
    plan = Plan(selection, config.frames, 0)
    shards = {
        job: Shard(name=job.name, frames=job.frames, bytes=0, hash="", scenes={}) for job in plan.next_round(failed)
    }
    receipts = {job: Receipt(shard, "", "", None) for job, shard in shards.items()}
    assert describe(config, selection, plan, receipts, failed).name == name


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 45), st.integers(1, 300_000), st.integers(0, 3000), st.randoms(use_true_random=False))
def test_totals_are_exact_whichever_scenes_fail(scenes, frames, held_out_frames, random):
    selection = own_scans(scenes)
    plan, failed, names = Plan(selection, frames, held_out_frames), set(), []
    while jobs := plan.next_round(failed):
        names += [job.name for job in jobs]
        failed |= {job.scene for job in jobs if random.random() < 0.1} - {selection.training[0].name}
    training, held_out = frames_by_scene(plan), frames_by_scene(plan, held_out=True)
    assert (training.total(), held_out.total()) == (frames, held_out_frames)
    assert len(names) == len(set(names)) and all(0 < job.frames <= LARGEST_SHARD for job in plan.jobs)
    assert failed.isdisjoint(training + held_out)
    assert plan.held_out_source == "separate trajectories" or set(training).isdisjoint(held_out)


@pytest.mark.parametrize(("scans", "aside"), [(1, 0), (4, 0), (5, 1), (100, 5), (1000, 16)])
def test_scenes_are_set_aside_when_there_are_enough(scans, aside):
    selection = own_scans(scans)
    assert (len(selection.training), len(selection.held_out)) == (scans - aside, aside)


@pytest.mark.parametrize(("scans", "most_loads"), [(1, 8), (4, 16), (40, 48)])
def test_every_worker_gets_work_and_scenes_are_seldom_loaded_twice(scans, most_loads):
    jobs = Plan(own_scans(scans), 100_000, 0).next_round({})
    queue, claims, taken = JobQueue(jobs, workers=8), [deque() for _ in range(8)], []
    while turn := [(worker, job[0]) for worker in range(8) if (job := queue.take(claims[worker]))]:
        assert len(turn) == min(8, len(jobs) - len(taken))
        taken += turn
    assert Counter(job for _, job in taken) == Counter(jobs)
    assert len({(worker, job.scene) for worker, job in taken}) <= most_loads


@pytest.mark.parametrize(
    ("resources", "asked", "per_gpu", "layout"),
    [
        ({"CPU": 2, "memory": 16 * GIB}, None, None, Layout(2, 1, 1, 0)),
        ({"CPU": 2, "memory": 16 * GIB}, 4, None, Layout(4, 1, 0.5, 0)),
        ({"CPU": 64, "memory": 32 * GIB}, None, None, Layout(16, 4, 4, 0)),
        ({"CPU": 16, "GPU": 1, "memory": 120 * GIB}, None, 39, Layout(16, 1, 1, 0.0625)),
        ({"CPU": 16, "GPU": 2, "memory": 120 * GIB}, None, 3, Layout(6, 2, 2, 0.3333)),
    ],
)
def test_workers_fit_the_machine(resources, asked, per_gpu, layout):
    assert lay_out(resources, asked, 872, per_gpu) == layout


def test_a_cluster_without_gpus_refuses_cuda():
    with pytest.raises(OvrlError, match="sees no GPU"):
        lay_out({"CPU": 8}, None, 872, 8)
