"""The rewards of the OVRL-v2 paper, and PIRLNav's. Arrays are [N], one entry per environment."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.tasks.definitions import ANGLE_SUCCESS_RADIANS


@dataclass(kw_only=True)
class RewardConfig:
    """The reward for reinforcement learning."""

    kind: Literal["distance", "potential", "zer", "sparse"] = "potential"
    """distance: Eq. 1. potential: Eq. 3, the paper's. zer: Eq. 4, which can be hacked. sparse: success alone."""
    success: float = 5.0
    """Paid for stopping within the radius."""
    angle_success: float = 5.0
    """Paid with success, when facing as the goal image does."""
    radius: float = 1.0
    """Metres from the goal that count as success in the reward. The authors' later code has 0.8."""
    angle_radius: float = 1.0
    """Metres from the goal within which turning towards its heading is paid."""
    slack: float = 0.01
    """The cost of a step."""


class GoalOffset(NamedTuple):
    distance: NDArray[np.floating]
    angle: NDArray[np.floating]


def reward(config: RewardConfig, before: GoalOffset, after: GoalOffset, stopped: NDArray[np.bool_]) -> NDArray:
    success = stopped & (after.distance < config.radius)
    total = config.success * success
    if config.kind == "sparse":
        return total
    total += before.distance - after.distance - config.slack
    if config.kind == "distance":
        return total

    total += config.angle_success * (success & (after.angle < ANGLE_SUCCESS_RADIANS))
    if config.kind == "zer":
        return total + (after.distance < config.angle_radius) * (before.angle - after.angle)

    def potential(offset: GoalOffset) -> NDArray[np.floating]:
        return np.where(offset.distance < config.angle_radius, offset.angle, math.pi)

    return total + potential(before) - potential(after)
