"""One optimiser step of any model, the same on any number of devices.

Shapes: B environments.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ovrl.training.processes import World
from ovrl.training.settings import BatchConfig

ADAM_EPSILON = 1e-5

Figures = dict[str, Tensor]
Groups = Mapping[str, tuple[float, list[nn.Parameter]]]
"""A name for each learning rate and its parameters."""
Indices = NDArray[np.intp]


class Part(NamedTuple):
    """As much of a mini-batch as fits in memory."""

    share: float
    """Of the mini-batch over all devices."""
    judge: Callable[[nn.Module], Figures]
    """Calls the model once, and returns means over the part. The gradient is that of "loss"."""


def adam(groups: Groups, weight_decay: float = 0.0) -> torch.optim.AdamW:
    listed = [{"name": name, "lr": lr, "params": parameters} for name, (lr, parameters) in groups.items()]
    return torch.optim.AdamW(listed, eps=ADAM_EPSILON, weight_decay=weight_decay, fused=True)


def split(environments_B: Indices, batch: BatchConfig) -> list[Indices]:
    """This device's share of a mini-batch, in parts that fit in memory."""
    at_once = max(batch.frames_at_once // batch.rollout, 1)
    return np.array_split(environments_B, math.ceil(len(environments_B) / at_once))


def minibatches(batch: BatchConfig, epochs: int, world: World, rng: np.random.Generator) -> Iterator[list[Indices]]:
    """Shuffled passes over this device's environments. Each mini-batch comes in its parts."""
    for _ in range(epochs):
        for minibatch_B in np.array_split(rng.permutation(len(world.share(batch.environments))), batch.minibatches):
            yield split(minibatch_B, batch)


class Learner:
    """Set `has_idle_parameters` if some that require a gradient may get none."""

    def __init__(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        world: World,
        max_grad_norm: float = math.inf,
        has_idle_parameters: bool = False,
    ) -> None:
        self.optimiser, self._world, self._max_grad_norm = optimiser, world, max_grad_norm
        self._parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        self._base_rates = [group["lr"] for group in optimiser.param_groups]
        self._fabric = world.fabric(has_idle_parameters)
        self._model = self._fabric.setup_module(model)
        self._totals: dict[str, Any] = defaultdict(float)

    def set_rates(self, rate: Callable[[str, float], float]) -> None:
        """`rate(group's name, its base rate)` gives the rate to use now."""
        for group, base in zip(self.optimiser.param_groups, self._base_rates, strict=True):
            group["lr"] = rate(group.get("name", ""), base)

    def step(self, parts: Iterable[Part], count: int) -> None:
        """Accumulate over `count` parts, and update."""
        for index, (share, judge) in enumerate(parts):
            with self._fabric.no_backward_sync(self._model, enabled=index < count - 1):
                figures = judge(self._model)
                self._fabric.backward(figures["loss"] * share * self._world.size)  # devices are then averaged
            for name, value in figures.items():
                self._totals[name] += value.detach() * share
        length = nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm)
        self._totals["grad_norm"] += length / self._world.size
        self._totals["steps"] += length.new_tensor(1 / self._world.size)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def step_over(
        self, parts: list[Indices], batch: BatchConfig, judge: Callable[[Indices, nn.Module], Figures]
    ) -> None:
        """One step on a mini-batch of whole environments."""
        size = batch.environments / batch.minibatches
        self.step((Part(len(part_B) / size, partial(judge, part_B)) for part_B in parts), len(parts))

    def take_figures(self) -> dict[str, float]:
        """Means over the devices and over the steps since the last call."""
        totals, self._totals = self._totals, defaultdict(float)
        sums = dict(zip(totals, self._world.sum(torch.stack(list(totals.values()))).tolist(), strict=True))
        steps = sums.pop("steps")
        return {name: total / steps for name, total in sums.items()}
