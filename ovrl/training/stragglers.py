"""DD-PPO's rule: slow devices cut their rollout short, so that the rest do not idle."""

import torch.distributed as dist

from ovrl.training.processes import World

LEAST_SHARE_OF_ROLLOUT = 0.25
COUNTER = "rollouts_finished"


class Stragglers:
    def __init__(self, world: World, share: float, rollout: int) -> None:
        """Every process must construct it."""
        self._store = dist.distributed_c10d._get_default_store() if world.size > 1 and share < 1 else None
        self._world, self._enough, self._least_steps = world, share * world.size, LEAST_SHARE_OF_ROLLOUT * rollout
        # One counter serves every round, and torchrun's store keeps it through a restart.
        self._before_round = world.gather(self._store.add(COUNTER, 0))[0] if self._store is not None else 0

    def should_stop(self, steps_done: int) -> bool:
        if self._store is None or steps_done < self._least_steps:
            return False
        return int(self._store.get(COUNTER)) - self._before_round >= self._enough  # `add` would grow a store's file

    def finish(self) -> None:
        """Every device must have finished this round before any starts the next."""
        self._before_round += self._world.size
        if self._store is not None:
            self._store.add(COUNTER, 1)
