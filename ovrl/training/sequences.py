"""A navigation policy's training pass over recorded frames.

Shapes: T steps, B environments in a part, G distinct goals, S pixels, C channels.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from ovrl.models.policy import Policy
from ovrl.models.views import Jitter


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
