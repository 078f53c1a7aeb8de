"""Sharing scenes out among workers, which needs no habitat-sim."""

from collections import defaultdict
from itertools import count

import numpy as np
import pytest

from ovrl.sim.habitat.placement import Placement


class Workers:
    """Keeps the books that real workers would."""

    def __init__(self, most):
        self.placement, self.held, self.loads = Placement(most), defaultdict(set), 0

    def draw(self, scenes):
        shares = self.placement.split(scenes)
        assert sorted(scene for share in shares for scene in share.scenes) == sorted(scenes)
        for worker, share, unload_first in shares:
            if unload_first:
                self.held[worker].clear()
            self.loads += len(set(share) - self.held[worker])
            self.held[worker].update(share)
        return shares


def test_a_steady_batch_is_spread_evenly_and_loaded_once():
    workers = Workers(4)
    for _ in range(5):
        assert [len(share.scenes) for share in workers.draw(list(range(10)))] == [3, 3, 2, 2]
        workers.draw([7])
    assert workers.loads == 10


def test_scenes_met_one_at_a_time_use_one_worker_and_leave_when_released():
    workers = Workers(8)
    for scene in range(20):
        workers.draw([scene])
        assert workers.held == {0: {scene}}
        workers.placement.release(scene)
    assert workers.loads == 20


def test_a_released_scene_that_returns_is_not_loaded_again():
    workers = Workers(1)
    workers.draw([0])
    workers.placement.release(0)
    workers.draw([0])
    workers.draw([1])
    workers.draw([0])
    assert workers.loads == 2


@pytest.mark.parametrize(("environments", "most"), [(3, 8), (16, 1), (64, 8)])
def test_changing_scenes_keeps_memory_and_loads_bounded(environments, most):
    workers, rng, names = Workers(most), np.random.default_rng(0), count()
    scenes = [next(names) for _ in range(environments)]
    for _ in range(500):
        workers.draw(scenes)
        scenes[changed := rng.integers(environments)] = next(names)
        workers.draw([scenes[changed]])  # its goal image
        assert sum(map(len, workers.held.values())) <= 2 * environments + 2 * most
    assert len(workers.held) == min(environments, most)
    assert workers.loads <= 2 * next(names)
