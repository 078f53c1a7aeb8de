"""ECL's two losses over windows of frames: behavioural awareness and geometric consistency.

Shapes: T steps, F = T + 1 frames, B environments, V windows of each, L actions in a window, A kinds of action,
N windows on this device, M on all, H x W pixels, K points, C channels, D features.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.models.ecl_encoders import FrameEncoder, PointEncoder, mlp
from ovrl.training.learner import Figures, Indices
from ovrl.training.processes import World

from .config import WINDOW_STRIDE, EclConfig
from .explorer import Walk
from .walkers import MOVES

TEMPERATURE = 0.07


class Windows(NamedTuple):
    frames_FBHWC: Tensor
    clouds_VBKC: Tensor
    actions_VBL: Tensor
    is_whole_VB: Tensor
    """False where a window crosses the end of an episode."""

    @classmethod
    def of(cls, walk: Walk, part_B: Indices, length: int) -> "Windows":
        actions_VBL = walk.actions_TE[:, part_B].unfold(0, length, WINDOW_STRIDE)
        is_whole_VB = ~walk.starts_FE[1:, part_B].unfold(0, length, WINDOW_STRIDE).any(2)
        return cls(walk.frames_FEHWC[:, part_B], walk.clouds_VEKC[:, part_B], actions_VBL, is_whole_VB)


class Standardise(nn.Module):
    """Each feature, over the batch. Pooled features hardly differ between inputs, so a head would start blind."""

    def forward(self, features_ND: Tensor) -> Tensor:
        variance_D, mean_D = torch.var_mean(features_ND, 0, correction=0)
        return (features_ND - mean_D) * (variance_D + 1e-6).rsqrt()


class Representation(nn.Module):
    def __init__(self, encoder: FrameEncoder, config: EclConfig) -> None:
        super().__init__()
        self.length, width = config.representation.window, config.representation.head_size
        self.encoder, self.points = encoder, PointEncoder(config.categories, config.representation.cloud_size)
        self.projection = nn.Sequential(Standardise(), mlp(encoder.width, width, width))
        self.standardise = Standardise()
        self.action_head = mlp((self.length + 1) * width, width, width, self.length * len(MOVES))
        self.window_head = mlp((self.length + 1) * width, 2 * self.points.width, self.points.width)

    def forward(self, frames_FBHWC: Tensor, clouds_VBKC: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Action logits [N, L, A], and unit vectors [N, D] for the windows' frames and for their clouds."""
        codes_FBD = self.projection(self.encoder(frames_FBHWC.flatten(0, 1))).unflatten(0, frames_FBHWC.shape[:2])
        windows_ND = codes_FBD.unfold(0, self.length + 1, WINDOW_STRIDE).mT.flatten(2).flatten(0, 1)
        logits_NLA = self.action_head(windows_ND).unflatten(1, (self.length, len(MOVES)))
        views_ND, clouds_ND = self.window_head(windows_ND), self.points(clouds_VBKC.flatten(0, 1))
        return logits_NLA, F.normalize(views_ND), F.normalize(self.standardise(clouds_ND))


def judge(windows: Windows, beta: float, world: World, model: nn.Module) -> Figures:
    """This device's terms of the means over every device's whole windows.

    The paper gives the point encoder the contrastive loss alone. Adam ignores a constant factor, so the sum serves.
    """
    logits_NLA, views_ND, clouds_ND = model(windows.frames_FBHWC, windows.clouds_VBKC)
    actions_NL, is_whole_N = windows.actions_VBL.flatten(0, 1), windows.is_whole_VB.flatten()
    views_MD, own = world.join(views_ND)
    is_whole_M = world.join(is_whole_N.float())[0] > 0
    weights_N = is_whole_N / is_whole_M.sum().clamp_min(1)

    scores_NM = clouds_ND @ views_MD.T / TEMPERATURE
    matches_N = torch.arange(own.start, own.stop, device=scores_NM.device)
    is_rival_NM = is_whole_M | F.one_hot(matches_N, len(is_whole_M)).bool()
    scores_NM = scores_NM.masked_fill(~is_rival_NM, -math.inf)
    terms = {
        "action_loss": F.cross_entropy(logits_NLA.mT, actions_NL, reduction="none").mean(1),
        "contrast_loss": F.cross_entropy(scores_NM, matches_N, reduction="none"),
        "action_accuracy": (logits_NLA.argmax(2) == actions_NL).float().mean(1),
        "retrieval": (scores_NM.argmax(1) == matches_N).float(),
        "retrieval_by_chance": 1 / is_rival_NM.sum(1),
    }
    means = {name: (values_N * weights_N).sum() for name, values_N in terms.items()}
    return {"loss": means["action_loss"] + beta * means["contrast_loss"]} | means
