"""data2vec for vision (Baevski et al., 2022): from a block-masked image, predict a teacher's features of the whole one.

B images, L patches, M the most masked patches, N tokens (CLS first), P values of a patch, D features, K blocks.
"""

import copy
import math
import random
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from timm.layers import trunc_normal_
from torch import Tensor, nn

from ovrl.models.backbones import Backbone
from ovrl.models.description import Preprocessing
from ovrl.models.names import BEITS
from ovrl.training.processes import World

from .blocks import beit_block, embed_patches, patchify, take
from .config import PretrainConfig, Schedule
from .draws import Draws
from .loader import Batch, Inputs
from .method import Method, follow
from .views import View

SMALLEST_BLOCK = 16 / 196
TRIES = 10
LOG_ASPECT = math.log(1 / 0.3)
SMOOTH_L1_BETA = 2.0


def block_mask(grid: int, target: int, rng: random.Random) -> int:
    """BEiT's masking: add rectangles until `target` patches are hidden, or ten tries fail. Bit n is patch n."""
    mask, failures = 0, 0
    while (wanted := target - mask.bit_count()) > 0 and (failures < TRIES or not mask):
        area = rng.uniform(SMALLEST_BLOCK * grid**2, wanted)
        aspect = math.exp(rng.uniform(-LOG_ASPECT, LOG_ASPECT))
        height, width = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        failures += 1
        if height < grid and width < grid:
            corner = rng.randint(0, grid - height) * grid + rng.randint(0, grid - width)
            block = sum((2**width - 1) << (corner + row * grid) for row in range(height))
            if 0 < (block & ~mask).bit_count() <= wanted:
                mask, failures = mask | block, 0
    return mask


def draw_masks(draws: Draws, grid: int, target: int, drop_rates_K: np.ndarray) -> Batch:
    """`places` lists the masked patches and is padded to M with others, so that shapes never change."""
    seeds = draws.uniform("mask", 1)[:, 0].tolist()
    packed = b"".join(
        block_mask(grid, target, random.Random(seed)).to_bytes(grid**2 // 8 + 1, "little") for seed in seeds
    )
    masked_BL = np.unpackbits(np.frombuffer(packed, np.uint8).reshape(len(seeds), -1), 1, grid**2, "little") > 0
    uniform_BK2 = draws.uniform("drop path", 2 * len(drop_rates_K)).reshape(len(seeds), -1, 2)
    return {
        "masked": torch.from_numpy(masked_BL),
        "places": torch.from_numpy(np.argsort(~masked_BL, 1, kind="stable")[:, :target].copy()),
        "kept": torch.from_numpy((uniform_BK2 >= drop_rates_K[:, None]) / (1 - drop_rates_K[:, None])).float(),
    }


class Data2vec(Method):
    compiled_parts = ("embed", "run_block", "add_target", "loss")
    undecayed = ("cls_token",)

    def __init__(
        self, backbone: Backbone, config: PretrainConfig, schedule: Schedule, world: World, preprocessing: Preprocessing
    ) -> None:
        super().__init__(config, schedule, world, preprocessing)
        self.student, shape, grid = backbone, BEITS[backbone.spec.model], backbone.grid_size
        self.mask_token = nn.Parameter(torch.empty(1, 1, shape.width))
        self.head = nn.Linear(shape.width, shape.width)
        self.patch, self.run_block = shape.patch, beit_block
        view = View(config.image_size, (config.smallest_crop, 1.0), jitter=1.0)
        target, rates_K = (
            round(config.data2vec.mask_ratio * grid**2),
            np.linspace(0, config.data2vec.drop_path, shape.depth),
        )
        self.inputs = Inputs({"image": view}, partial(draw_masks, grid=grid, target=target, drop_rates_K=rates_K))

        for name, weight in self.named_parameters():
            if name.endswith(".bias"):
                nn.init.zeros_(weight)
            elif ".gamma_" in name:
                nn.init.constant_(weight, config.data2vec.layer_scale)
            elif weight.ndim > 1 and "rel_pos_bias" not in name:
                trunc_normal_(weight, std=0.02, a=-0.02, b=0.02)
        backbone.net.fix_init_weight()
        self.teacher = copy.deepcopy(backbone).requires_grad_(False)

    @property
    def encoder(self) -> Backbone:
        return self.student

    def count(self, batch: Batch) -> Tensor:
        return batch["masked"].sum()

    def forward(self, batch: Batch) -> Tensor:
        wanted_BM, net = batch["places"] + 1, self.student.net
        targets_BMD = self.targets(batch["image"], wanted_BM)
        tokens_BND, bias_1ANN = self.embed(self.student, batch["image"], batch["masked"]), net.rel_pos_bias()
        dropout = self.config.data2vec.attention_dropout if self.training else 0.0
        for block, kept_B2 in zip(net.blocks, batch["kept"].transpose(0, 1).contiguous(), strict=True):
            wanted = wanted_BM if block is net.blocks[-1] else None
            tokens_BND = self.run_block(
                block, tokens_BND, bias_1ANN, wanted, kept_B2 if self.training else None, dropout
            )
        return self.loss(tokens_BND, targets_BMD, batch["masked"].gather(1, batch["places"]))

    @torch.no_grad()
    def targets(self, images_BCHW: Tensor, wanted_BM: Tensor) -> Tensor:
        """The mean of the teacher's top blocks, each normalised token by token."""
        net, top = self.teacher.net, self.config.data2vec.top_blocks
        tokens_BND, bias_1ANN = self.embed(self.teacher, images_BCHW, None), net.rel_pos_bias()
        sum_BMD = tokens_BND.new_zeros(*wanted_BM.shape, self.teacher.width)
        for number, block in enumerate(net.blocks[:-1]):
            tokens_BND = self.run_block(block, tokens_BND, bias_1ANN, None, None, 0.0)
            if number >= len(net.blocks) - top:
                sum_BMD = self.add_target(sum_BMD, tokens_BND, wanted_BM)
        last_BMD = self.run_block(net.blocks[-1], tokens_BND, bias_1ANN, wanted_BM, None, 0.0)
        return (sum_BMD + _standardise(last_BMD)) / top

    def embed(self, backbone: Backbone, images_BCHW: Tensor, masked_BL: Tensor | None) -> Tensor:
        """The result is fp32 even under autocast: bf16 would round away branches that LayerScale has made small."""
        patches_BLP = self.normalise(patchify(images_BCHW, self.patch))
        tokens_BLD = embed_patches(backbone.net.patch_embed.proj, patches_BLP).to(self.mask_token.dtype)
        if masked_BL is not None:
            tokens_BLD = torch.where(masked_BL[..., None], self.mask_token, tokens_BLD)
        return torch.cat([backbone.net.cls_token.expand(len(tokens_BLD), -1, -1), tokens_BLD], 1)

    def add_target(self, sum_BMD: Tensor, tokens_BND: Tensor, wanted_BM: Tensor) -> Tensor:
        return sum_BMD + _standardise(take(tokens_BND, wanted_BM))

    def loss(self, tokens_BMD: Tensor, targets_BMD: Tensor, is_masked_BM: Tensor) -> Tensor:
        predicted_BMD = self.head(self.student.net.norm(tokens_BMD)).float()
        errors_BMD = F.smooth_l1_loss(predicted_BMD, _standardise(targets_BMD), reduction="none", beta=SMOOTH_L1_BETA)
        return (errors_BMD.mean(2) * is_masked_BM).sum()

    def start_from(self, weights: dict[str, Tensor]) -> None:
        super().start_from(weights)
        self.teacher.load_state_dict(self.student.state_dict())

    def after_step(self) -> None:
        follow(self.teacher, self.student, self.config.data2vec.teacher_momentum)


def _standardise(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])
