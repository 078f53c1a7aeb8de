"""Masked autoencoding (He et al., 2022).

B images, L patches, V visible patches, M masked patches, P values of a patch, D encoder features, E decoder features.

Attention ignores the order of its tokens, so the decoder takes them as they come (CLS, visible, masked), each with
its own position, and its last block computes the masked ones alone.
"""

from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ovrl.models.backbones import Backbone
from ovrl.models.description import Preprocessing
from ovrl.models.names import VITS
from ovrl.pictures import contact_sheet
from ovrl.training.processes import World

from .blocks import embed_patches, norm_in_fp32, patchify, take, vit_block
from .config import PretrainConfig, Schedule
from .crops import to_bytes
from .draws import Draws
from .loader import Batch, Inputs
from .method import Method
from .views import View

PICTURE_SIDE = 128


class DecoderShape(NamedTuple):
    width: int
    depth: int
    heads: int


LARGE_DECODER = DecoderShape(512, 8, 16)
SMALL_DECODERS = {"vit_tiny": DecoderShape(64, 2, 2), "vit_small": DecoderShape(256, 8, 8)}


def sincos_positions(grid: int, width: int) -> Tensor:
    """[1, 1 + L, width]. The column's half comes first, and the CLS row is zero."""
    frequencies = 10000 ** -(torch.arange(width // 4, dtype=torch.float64) / (width // 4))
    cells = torch.arange(grid * grid)[:, None]
    columns, rows = cells % grid * frequencies, cells // grid * frequencies
    return F.pad(torch.cat([columns.sin(), columns.cos(), rows.sin(), rows.cos()], 1), (0, 0, 1, 0))[None].float()


def shuffle_patches(draws: Draws, patches: int) -> Batch:
    """The first V of each image's order stay visible."""
    return {"order": torch.from_numpy(draws.uniform("mask", patches).argsort(1))}


class Decoder(nn.Module):
    positions_1NE: Tensor

    def __init__(self, shape: DecoderShape, encoder_width: int, grid: int, patch_values: int) -> None:
        super().__init__()
        norm = partial(nn.LayerNorm, eps=1e-6)
        self.embed = nn.Linear(encoder_width, shape.width)
        self.mask_token = nn.Parameter(torch.randn(1, 1, shape.width) * 0.02)
        self.blocks = nn.ModuleList(
            Block(shape.width, shape.heads, qkv_bias=True, norm_layer=norm)  # type: ignore[arg-type]
            for _ in range(shape.depth)
        )
        self.norm = norm(shape.width)
        self.predict = nn.Linear(shape.width, patch_values)
        self.register_buffer("positions_1NE", sincos_positions(grid, shape.width), persistent=False)


class Mae(Method):
    compiled_parts = ("embed", "run_block", "bridge", "loss")

    def __init__(
        self, backbone: Backbone, config: PretrainConfig, schedule: Schedule, world: World, preprocessing: Preprocessing
    ) -> None:
        super().__init__(config, schedule, world, preprocessing)
        self.backbone, self.patch, grid = backbone, VITS[backbone.spec.model].patch, backbone.grid_size
        shape = LARGE_DECODER if config.mae.large_decoder else SMALL_DECODERS.get(backbone.spec.model, LARGE_DECODER)
        self.decoder = Decoder(shape, backbone.width, grid, 3 * self.patch**2)
        self.visible = int(grid**2 * (1 - config.mae.mask_ratio))
        self.run_block = vit_block
        view = View(config.image_size, (config.smallest_crop, 1.0))
        self.inputs = Inputs({"image": view}, partial(shuffle_patches, patches=grid**2))

        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)
        nn.init.xavier_uniform_(backbone.net.patch_embed.proj.weight.view(backbone.width, -1))
        nn.init.normal_(backbone.net.cls_token, std=0.02)
        backbone.net.pos_embed.requires_grad_(False).copy_(sincos_positions(grid, backbone.width))

    @property
    def encoder(self) -> Backbone:
        return self.backbone

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(*self.decode(batch))

    def decode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The decoder's outputs at the masked patches, and those patches as uint8."""
        tokens_BVD, hidden_BMP = self.embed(batch["image"], batch["order"])
        for block in self.backbone.net.blocks:
            tokens_BVD = self.run_block(block, tokens_BVD)
        tokens_BLE = self.bridge(tokens_BVD, batch["order"])
        for block in self.decoder.blocks[:-1]:
            tokens_BLE = self.run_block(block, tokens_BLE)
        return self.run_block(self.decoder.blocks[-1], tokens_BLE, 1 + self.visible), hidden_BMP

    def embed(self, images_BCHW: Tensor, order_BL: Tensor) -> tuple[Tensor, Tensor]:
        net, patches_BLP = self.backbone.net, patchify(images_BCHW, self.patch)
        visible_BV, masked_BM = order_BL[:, : self.visible], order_BL[:, self.visible :]
        tokens_BVD = embed_patches(net.patch_embed.proj, self.normalise(take(patches_BLP, visible_BV)))
        cls_B1D = (net.cls_token + net.pos_embed[:, :1]).expand(len(order_BL), -1, -1)
        placed_BVD = tokens_BVD + F.embedding(visible_BV + 1, net.pos_embed[0])
        # Under autocast this makes the residual stream bf16, which halves its memory traffic.
        return torch.cat([cls_B1D, placed_BVD], 1).to(tokens_BVD.dtype), take(patches_BLP, masked_BM)

    def bridge(self, tokens_BVD: Tensor, order_BL: Tensor) -> Tensor:
        seen_BVE = self.decoder.embed(norm_in_fp32(self.backbone.net.norm, tokens_BVD))
        masks_BME = self.decoder.mask_token.expand(len(order_BL), order_BL.shape[1] - self.visible, -1)
        positions_BLE = F.embedding(F.pad(order_BL + 1, (1, 0)), self.decoder.positions_1NE[0])
        return (torch.cat([seen_BVE, masks_BME], 1) + positions_BLE).to(seen_BVE.dtype)

    def loss(self, decoded_BME: Tensor, hidden_BMP: Tensor) -> Tensor:
        targets_BMP = self.normalise(hidden_BMP)
        mean_BM1, std_BM1 = self._patch_statistics(targets_BMP)
        error = F.mse_loss(self._predict(decoded_BME), (targets_BMP - mean_BM1).div_(std_BM1))
        return error * len(hidden_BMP)

    def _predict(self, decoded_BME: Tensor) -> Tensor:
        return self.decoder.predict(norm_in_fp32(self.decoder.norm, decoded_BME)).float()

    def _patch_statistics(self, patches_BMP: Tensor) -> tuple[Tensor | float, Tensor | float]:
        if not self.config.mae.normalise_targets:
            return 0.0, 1.0
        mean_BM1 = patches_BMP.mean(2, keepdim=True)
        variance_BM1 = (patches_BMP - mean_BM1).square_().sum(2, keepdim=True) / (patches_BMP.shape[2] - 1)
        return mean_BM1, (variance_BM1 + 1e-6).sqrt()

    def picture(self, batch: Batch) -> Image.Image:
        """Rows of what the encoder saw, the reconstruction, and the frame."""
        decoded_BME, hidden_BMP = self.decode(batch)
        mean_BM1, std_BM1 = self._patch_statistics(self.normalise(hidden_BMP))
        predicted_BMK3 = (self._predict(decoded_BME) * std_BM1 + mean_BM1).unflatten(2, (-1, 3))
        guessed_BMP = to_bytes(predicted_BMK3 * self.level_std_3 + self.level_mean_3).flatten(2)
        patches_BLP, grid = patchify(batch["image"], self.patch), self.backbone.grid_size
        places_BMP = batch["order"][:, self.visible :, None].expand_as(hidden_BMP)
        # A standardised target has no colour of its own to show, so the picture must say whose it is.
        guess = "guess + true patch means" if self.config.mae.normalise_targets else "reconstruction"
        rows = {"input": torch.full_like(hidden_BMP, 128), guess: guessed_BMP, "frame": hidden_BMP}

        pictures, captions, side = [], [], max(PICTURE_SIDE, grid * self.patch)
        for caption, filling_BMP in rows.items():
            cells = patches_BLP.scatter(1, places_BMP, filling_BMP).view(-1, grid, grid, self.patch, self.patch, 3)
            for number, image_HWC in enumerate(cells.transpose(2, 3).flatten(3, 4).flatten(1, 2).cpu().numpy()):
                pictures.append(Image.fromarray(image_HWC).resize((side, side), Image.Resampling.NEAREST))
                captions.append("" if number else caption)
        return contact_sheet(pictures, len(patches_BLP), captions)
