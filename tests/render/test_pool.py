import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ovrl.errors import OvrlError
from ovrl.render.pool import ScenePool
from ovrl.render.scene import load_scene


@pytest.fixture
def walls(write_wall, cache):
    return [write_wall(metres) for metres in range(1, 13)]


@pytest.fixture
def pool_for(walls):
    size = load_scene(walls[0], "y").nbytes
    return lambda scenes: ScenePool(budget_bytes=scenes * size, up="y")


def resident(pool, walls):
    return [index for index, path in enumerate(walls) if path in pool]


def test_the_least_recently_used_is_evicted(pool_for, walls):
    pool = pool_for(2)
    first = pool.get(walls[0])
    pool.get(walls[1])
    assert pool.get(str(walls[0])) is first
    pool.get(walls[2])
    assert (resident(pool, walls), pool.nbytes) == ([0, 2], pool.budget_bytes)


def test_one_scene_stays_over_any_budget(pool_for, walls):
    pool = pool_for(0)
    assert pool.get(walls[0]) is pool.get(walls[0])


def test_500_scene_changes_leave_no_scene_or_file_behind(pool_for, walls, caplog):
    pool, files = pool_for(3), psutil.Process().num_fds()
    seen = [weakref.ref(pool.get(walls[change % 12])) for change in range(500)]
    assert sum(scene() is not None for scene in seen) == 3
    assert psutil.Process().num_fds() <= files + 3
    assert caplog.text.count("being reloaded") == 1
    pool.release(walls[499 % 12])
    assert seen[-1]() is None
    pool.close()
    assert not any(scene() for scene in seen)


def test_loading_ahead_keeps_to_its_share_and_goes_on_as_scenes_are_taken(pool_for, walls, caplog):
    pool = pool_for(8)
    pool.get(walls[0])
    pool.prefetch(walls[1:])
    pool.wait()
    assert resident(pool, walls) == [0, 1, 2]
    pool.get(walls[1])
    pool.wait()
    assert resident(pool, walls) == [0, 1, 2, 3]
    pool.close()
    assert (pool.nbytes, caplog.text) == (0, "")


def test_a_failure_ahead_is_raised_by_get_and_can_be_repaired(pool_for, tmp_path, write_wall):
    pool, path = pool_for(8), tmp_path / "late.obj"
    pool.prefetch([path])
    pool.wait()
    with pytest.raises(OvrlError, match=r"late\.obj"):
        pool.get(path)
    assert pool.get(write_wall(2, "late")).bounds[0, 2] == -2


def test_threads_get_the_same_scene(pool_for, walls):
    pool = pool_for(100)
    pool.prefetch(walls)
    with ThreadPoolExecutor(6) as callers:
        scenes = list(callers.map(pool.get, [path for path in walls for _ in range(6)]))
    assert len(set(scenes)) == len(walls)


def test_a_fork_while_scenes_are_loading_gets_them_all(pool_for, walls):
    pool = pool_for(100)
    pool.prefetch(walls)
    worker = multiprocessing.get_context("fork").Process(target=lambda: list(map(pool.get, walls)), daemon=True)
    worker.start()
    worker.join(60)
    pool.close()
    assert worker.exitcode == 0
