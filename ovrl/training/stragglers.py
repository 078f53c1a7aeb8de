"""DD-PPO's rule: slow devices cut their rollout short, so that the rest do not idle."""

import torch.distributed as dist

from ovrl.training.processes import World

LEAST_SHARE_OF_ROLLOUT = 0.25


class Stragglers:
    def __init__(self, world: World, share: float, rollout: int) -> None:
        self._store = dist.distributed_c10d._get_default_store() if world.size > 1 and share < 1 else None
        self._world, self._enough, self._least_steps = world, share * world.size, LEAST_SHARE_OF_ROLLOUT * rollout
        self._rounds = 0

    def should_stop(self, steps_done: int) -> bool:
        if self._store is None or steps_done < self._least_steps:
            return False
        # One counter for the whole run: every device has finished all earlier rounds before it starts this one.
        return self._store.add("rollouts_finished", 0) - self._rounds * self._world.size >= self._enough

    def finish(self) -> None:
        self._rounds += 1
        if self._store is not None:
            self._store.add("rollouts_finished", 1)
