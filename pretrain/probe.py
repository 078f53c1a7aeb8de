"""A quick test of a frozen encoder: tell from two neighbouring frames which action lay between them.

A linear classifier sees how alike each cell of the first frame's grid is to each cell of the second's, so it does
well when a thing keeps its features as it moves through the view.

N pairs, L grid cells, D features, F inputs of the classifier, A actions.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.models.encoder import Encoder
from ovrl.shards.images import decode_image
from ovrl.shards.index import ImageSet
from ovrl.training.devices import autocast, choose_precision

LARGEST_GRID = 8
FRAMES_AT_ONCE = 64
FEWEST_PAIRS = 16
FEW, DRAWS = 4, 50
PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)


@dataclass(frozen=True)
class Pairs:
    images: ImageSet
    seconds: list[int]
    """The index of each pair's second frame."""
    actions_N: Tensor


def draw_pairs(images: ImageSet, count: int, seed: int, source: str) -> Pairs:
    seconds: list[int] = []
    actions = []
    for index in (np.random.default_rng(seed).permutation(max(len(images) - 1, 0))[: 4 * count] + 1).tolist():
        before, after = images.label(index - 1), images.label(index)
        is_one_walk = all(before.get(key) == after.get(key) for key in ("scene", "trajectory"))
        is_labelled = all(
            isinstance(value, int) for value in (before.get("step"), after.get("step"), after.get("action"))
        )
        if is_one_walk and is_labelled and after["step"] == before["step"] + 1:
            seconds.append(index)
            actions.append(after["action"])
        if len(seconds) == count:
            break
    if len(seconds) < FEWEST_PAIRS:
        raise OvrlError(
            f"{source} has {len(seconds)} pairs of consecutive frames with actions, and the probe needs "
            f"{FEWEST_PAIRS}; give a larger dataset from `ovrl collect`."
        )
    return Pairs(images, seconds, torch.tensor(actions))


def probe(encoder: Encoder, train: Pairs, test: Pairs) -> Tensor:
    """[2, N]: how often each test pair is told right, after a few examples of each action and after all.

    Given all of them, even a random encoder nears the ceiling. The few are drawn many times, alike for any encoder.
    """
    train_N2LD, test_N2LD = _grids(encoder, train), _grids(encoder, test)
    # What a cell holds in every frame, such as its position embedding, says nothing about motion.
    usual_LD = train_N2LD.mean((0, 1))
    train_NF, test_NF = (_likeness(grids - usual_LD) for grids in (train_N2LD, test_N2LD))
    actions_A, labels_N = train.actions_N.unique(return_inverse=True)
    targets_NA, rng = F.one_hot(labels_N).double(), np.random.default_rng(0)

    def outcomes(examples: np.ndarray | slice) -> Tensor:
        scores_NA = _ridge(train_NF[examples], targets_NA[examples], test_NF)
        return (actions_A[scores_NA.argmax(1)] == test.actions_N).double()

    by_action = [np.flatnonzero(column) for column in targets_NA.T.numpy()]
    draws = [np.concatenate([rng.permutation(each)[:FEW] for each in by_action]) for _ in range(DRAWS)]
    return torch.stack([torch.stack([outcomes(draw) for draw in draws]).mean(0), outcomes(slice(None))])


def balanced_mean(outcomes_N: Tensor, actions_N: Tensor) -> tuple[float, float]:
    """The mean over actions, since most steps go forward, and half its 95% interval if pairs were independent."""
    groups = [outcomes_N[actions_N == action] for action in actions_N.unique()]
    variance = sum(group.var(correction=0).item() / len(group) for group in groups)
    return sum(group.mean().item() for group in groups) / len(groups), 1.96 * math.sqrt(variance) / len(groups)


@torch.no_grad()
def _grids(encoder: Encoder, pairs: Pairs) -> Tensor:
    device, side = next(encoder.parameters()).device, encoder.backbone.grid_size
    indices, grids = [index for second in pairs.seconds for index in (second - 1, second)], []
    for first in range(0, len(indices), FRAMES_AT_ONCE):
        frames = [decode_image(pairs.images, index) for index in indices[first : first + FRAMES_AT_ONCE]]
        images_BCHW = torch.cat([encoder.preprocess(frame.permute(1, 2, 0)[None]) for frame in frames])
        with autocast(device, choose_precision(device)):
            grid_BLD = encoder.backbone(images_BCHW).grid_BLD
        pooled = F.adaptive_avg_pool2d(grid_BLD.float().mT.unflatten(2, (side, side)), min(side, LARGEST_GRID))
        grids.append(pooled.flatten(2).mT.cpu())
    return torch.cat(grids).unflatten(0, (-1, 2))


def _likeness(grids_N2LD: Tensor) -> Tensor:
    first_NLD, second_NLD = F.normalize(grids_N2LD, dim=3).unbind(1)
    return (first_NLD @ second_NLD.mT).flatten(1)


def _ridge(train_NF: Tensor, targets_NA: Tensor, test_NF: Tensor) -> Tensor:
    """Least squares on standardised inputs, with the penalty that leaving out each training pair favours."""
    std_F, mean_F = torch.std_mean(train_NF, 0)
    train_NF, test_NF = ((inputs - mean_F) / (std_F + 1e-6) / math.sqrt(len(mean_F)) for inputs in (train_NF, test_NF))
    # The added 1 is the intercept. Centring the targets instead would leak each one into its own leave-one-out fit.
    strengths_N, axes_NN = torch.linalg.eigh((train_NF @ train_NF.T).double() + 1)

    def fit(penalty: float) -> tuple[float, Tensor]:
        shrunk_NN = axes_NN / (strengths_N + penalty)
        duals_NA = shrunk_NN @ (axes_NN.T @ targets_NA)
        return (duals_NA / (shrunk_NN * axes_NN).sum(1, keepdim=True)).square().mean().item(), duals_NA

    _, duals_NA = min(map(fit, PENALTIES), key=lambda result: result[0])
    return ((test_NF @ train_NF.T).double() + 1) @ duals_NA
