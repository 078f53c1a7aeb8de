import math

import pytest
import torch

from ovrl.training.ppo import advantages, explained_variance, ppo_loss
from ovrl.training.settings import PPOConfig


def column(*values):
    return torch.tensor(values)[:, None]


def test_advantages_match_a_hand_worked_case():
    # Errors: 1 + 0.5 * 1 - 0.5 = 1; 2 - 1 = 1 at the episode's end; 0 + 0.5 * 4 - 3 = -1.
    ppo = PPOConfig(discount=0.5, gae_lambda=0.8)
    found = advantages(
        column(1.0, 2.0, 0.0), column(0.5, 1.0, 3.0), column(False, True, False), torch.tensor([4.0]), ppo
    )
    torch.testing.assert_close(found, column(1 + 0.4 * 1, 1.0, -1.0))


def test_losses_match_a_hand_worked_case():
    # Ratios are 0.5 / 0.25 = 2 (clipped to 1.2), 0.5 / 0.5 = 1, and 2 again with a negative advantage (not clipped).
    figures = ppo_loss(
        torch.zeros(3, 1, 2),
        column(1.0, 0.1, 0.0),
        actions_TB=column(0, 1, 0),
        old_log_probs_TB=column(0.25, 0.5, 0.25).log(),
        old_values_TB=column(0.0, 0.0, 0.0),
        advantages_TB=column(1.0, -2.0, -1.0),
        returns_TB=column(1.0, 1.0, 0.0),
        ppo=PPOConfig(),
    )
    policy, value = -(1.2 - 2 - 2) / 3, 0.5 * (0.8**2 + 0.9**2) / 3
    assert {name: figure.item() for name, figure in figures.items()} == pytest.approx(
        {
            "policy_loss": policy,
            "value_loss": value,
            "entropy": math.log(2),
            "loss": policy + 0.5 * value - 0.01 * math.log(2),
            "kl": 2 * (1 - math.log(2)) / 3,
            "clip_fraction": 2 / 3,
        }
    )


def test_explained_variance_is_one_for_a_perfect_critic_and_zero_for_a_constant():
    returns = column(1.0, 2.0, 4.0)
    assert (explained_variance(returns, returns), explained_variance(returns * 0, returns)) == (1, 0)
