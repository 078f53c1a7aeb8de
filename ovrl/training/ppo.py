"""Proximal policy optimisation: advantages and losses, for any recurrent actor-critic.

Shapes: T steps, E environments, B some of them, A actions.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ovrl.training.learner import Figures, Indices
from ovrl.training.settings import PPOConfig


@dataclass(frozen=True, kw_only=True)
class Experience:
    """What PPO needs of a rollout."""

    actions_TE: Tensor
    log_probs_TE: Tensor
    values_TE: Tensor
    rewards_TE: Tensor
    ends_TE: Tensor
    next_values_E: Tensor


class Targets:
    """A rollout's advantages and returns, against which each part of it is judged."""

    def __init__(self, experience: Experience, ppo: PPOConfig) -> None:
        self._past, self._ppo = experience, ppo
        advantages_TE = advantages(
            experience.rewards_TE, experience.values_TE, experience.ends_TE, experience.next_values_E, ppo
        )
        self.returns_TE = advantages_TE + experience.values_TE
        if ppo.normalise_advantages:
            advantages_TE = (advantages_TE - advantages_TE.mean()) / (advantages_TE.std(correction=0) + 1e-5)
        self._advantages_TE = advantages_TE
        self.explained_variance = explained_variance(experience.values_TE, self.returns_TE)

    def judge(self, part_B: Indices, logits_TBA: Tensor, values_TB: Tensor) -> Figures:
        return ppo_loss(
            logits_TBA,
            values_TB,
            actions_TB=self._past.actions_TE[:, part_B],
            old_log_probs_TB=self._past.log_probs_TE[:, part_B],
            old_values_TB=self._past.values_TE[:, part_B],
            advantages_TB=self._advantages_TE[:, part_B],
            returns_TB=self.returns_TE[:, part_B],
            ppo=self._ppo,
        )


def sample_actions(logits_BA: Tensor, rng: np.random.Generator) -> Indices:
    return (logits_BA.float().cpu().numpy() + rng.gumbel(size=logits_BA.shape)).argmax(1)


def advantages(rewards_TB: Tensor, values_TB: Tensor, ends_TB: Tensor, next_values_B: Tensor, ppo: PPOConfig) -> Tensor:
    """Generalised advantage estimates. `ends_TB` is true where the step ended an episode, by the time limit too."""
    discounts_TB = ppo.discount * ~ends_TB
    errors_TB = rewards_TB + discounts_TB * torch.cat([values_TB[1:], next_values_B[None]]) - values_TB
    for step in reversed(range(len(errors_TB) - 1)):
        errors_TB[step] += ppo.gae_lambda * discounts_TB[step] * errors_TB[step + 1]
    return errors_TB


def log_probabilities(logits_TBA: Tensor, actions_TB: Tensor) -> Tensor:
    return logits_TBA.log_softmax(-1).gather(-1, actions_TB[..., None])[..., 0]


def value_loss(values_TB: Tensor, old_values_TB: Tensor, returns_TB: Tensor, clip: float) -> Tensor:
    clipped_TB = old_values_TB + (values_TB - old_values_TB).clamp(-clip, clip)
    return 0.5 * torch.maximum((values_TB - returns_TB) ** 2, (clipped_TB - returns_TB) ** 2).mean()


def ppo_loss(
    logits_TBA: Tensor,
    values_TB: Tensor,
    *,
    actions_TB: Tensor,
    old_log_probs_TB: Tensor,
    old_values_TB: Tensor,
    advantages_TB: Tensor,
    returns_TB: Tensor,
    ppo: PPOConfig,
) -> dict[str, Tensor]:
    """`loss`, and the figures that tell whether an update is healthy."""
    log_ratios_TB = log_probabilities(logits_TBA, actions_TB) - old_log_probs_TB
    ratios_TB = log_ratios_TB.exp()
    clipped_TB = ratios_TB.clamp(1 - ppo.clip, 1 + ppo.clip)
    policy = -torch.minimum(ratios_TB * advantages_TB, clipped_TB * advantages_TB).mean()
    value = value_loss(values_TB, old_values_TB, returns_TB, ppo.clip)
    entropy = -(logits_TBA.softmax(-1) * logits_TBA.log_softmax(-1)).sum(-1).mean()
    return {
        "loss": policy + ppo.value_weight * value - ppo.entropy_weight * entropy,
        "policy_loss": policy,
        "value_loss": value,
        "entropy": entropy,
        "kl": (ratios_TB - 1 - log_ratios_TB).mean(),
        "clip_fraction": (ratios_TB != clipped_TB).float().mean(),
    }


def explained_variance(values_TB: Tensor, returns_TB: Tensor) -> Tensor:
    """At least -1: when returns hardly vary, the ratio means nothing and would swamp a chart."""
    return (1 - (returns_TB - values_TB).var(correction=0) / returns_TB.var(correction=0).clamp(1e-8)).clamp(-1)
