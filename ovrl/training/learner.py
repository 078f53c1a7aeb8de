"""One optimiser step of a policy, the same on any number of devices.

Shapes: T steps, B environments in a part, G distinct goals, S pixels, C channels.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric
from numpy.typing import NDArray
from torch import Tensor, nn

from ovrl.models.names import TIMM_PREFIX
from ovrl.models.policy import Policy, Prediction
from ovrl.models.views import Jitter
from ovrl.training.processes import World
from ovrl.training.settings import BatchConfig, OptimiserConfig

ADAM_EPSILON = 1e-5


@dataclass(frozen=True)
class Sequences:
    """Whole stretches of some environments, on the device and not yet augmented."""

    frames_TBSSC: Tensor
    frame_shifts_TB2: Tensor
    goals: Tensor
    """uint8 images [G, S, S, C], or category ids [G]."""
    goal_shifts_G2: Tensor | None
    goal_of_TB: Tensor
    jitter: Jitter
    poses_TB3: Tensor
    previous_TB: Tensor
    state: Tensor


class Replay(nn.Module):
    """The whole training pass as one `forward`, which is what data parallelism wraps."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, part: Sequences) -> tuple[Tensor, ...]:
        augment = self.policy.augmentation
        images_NCSS = augment(part.frames_TBSSC.flatten(0, 1), part.jitter, part.frame_shifts_TB2.flatten(0, 1))
        goals = part.goals if part.goal_shifts_G2 is None else augment(part.goals, part.jitter, part.goal_shifts_G2)
        goals_N = self.policy.encode_goals(goals).index_select(0, part.goal_of_TB.flatten())
        return tuple(self.policy(images_NCSS, goals_N, part.poses_TB3, part.previous_TB, part.state))


class Learner:
    """`groups` maps a name to a learning rate and its parameters. Every other parameter is frozen."""

    def __init__(
        self,
        policy: Policy,
        groups: Mapping[str, tuple[float, list[nn.Parameter]]],
        world: World,
        batch: BatchConfig,
        settings: OptimiserConfig,
    ) -> None:
        self._world, self._batch, self._settings = world, batch, settings
        self._parameters = [parameter for _, parameters in groups.values() for parameter in parameters]
        policy.requires_grad_(False).train()
        for backbone in policy.backbones:
            backbone.eval()  # no dropout or batch statistics: acting and learning must compute the same function
        for parameter in self._parameters:
            parameter.requires_grad_()
        self.optimiser = torch.optim.AdamW(
            [{"name": name, "lr": lr, "base_lr": lr, "params": params} for name, (lr, params) in groups.items()],
            eps=ADAM_EPSILON,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        arguments = world.lightning_arguments()
        if world.size > 1 and policy.spec.backbone.model.startswith(TIMM_PREFIX):
            arguments["strategy"] = "ddp_find_unused_parameters_true"  # timm models keep layers that we never call
        self._fabric = Fabric(**arguments)
        self._fabric.launch()
        self._replay = self._fabric.setup_module(Replay(policy))
        self._totals: dict[str, Any] = defaultdict(float)

    def set_rates(self, rate: Callable[[str, float], float]) -> None:
        """`rate(group's name, its base rate)` gives the rate to use now."""
        for group in self.optimiser.param_groups:
            group["lr"] = rate(group["name"], group["base_lr"])

    def split(self, environments_B: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """This device's share of a mini-batch, in parts that fit in memory."""
        at_once = max(self._batch.frames_at_once // self._batch.rollout, 1)
        return np.array_split(environments_B, math.ceil(len(environments_B) / at_once))

    def step(
        self,
        parts: Iterable[tuple[Sequences, Callable[[Prediction], dict[str, Tensor]]]],
        count: int,
        environments: float,
    ) -> None:
        """Accumulate over `count` parts, and update. `environments` is the mini-batch's size over all devices.

        Each part comes with the function that judges its prediction; the gradient is that of its "loss".
        """
        for index, (part, judge) in enumerate(parts):
            share = part.previous_TB.shape[1] / environments
            with self._fabric.no_backward_sync(self._replay, enabled=index < count - 1):
                figures = judge(Prediction(*self._replay(part)))
                self._fabric.backward(figures["loss"] * share * self._world.size)  # devices are then averaged
            for name, value in figures.items():
                self._totals[name] += value.detach() * share
        length = nn.utils.clip_grad_norm_(self._parameters, self._settings.max_grad_norm)
        self._totals["grad_norm"] += length / self._world.size
        self._totals["steps"] += length.new_tensor(1 / self._world.size)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def take_figures(self) -> dict[str, float]:
        """Means over the devices and over the steps since the last call."""
        totals, self._totals = self._totals, defaultdict(float)
        sums = dict(zip(totals, self._world.sum(torch.stack(list(totals.values()))).tolist(), strict=True))
        steps = sums.pop("steps")
        return {name: total / steps for name, total in sums.items()}
