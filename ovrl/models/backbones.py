"""A backbone maps normalised images to a grid of features and, if it has one, a CLS token.

B images, C channels, H and W pixels, L grid cells (row-major), D features.
"""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import timm
import torch
from timm.models.beit import Beit
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from ovrl.errors import OvrlError
from ovrl.models.names import BEITS, RESNETS, TIMM_PREFIX, VITS, BackboneSpec
from ovrl.models.resnet import GroupNormResNet

LAYER_SCALE = 1e-4


class Features(NamedTuple):
    grid_BLD: Tensor
    cls_BD: Tensor | None


class Backbone(nn.Module):
    """`net` is a timm model, or has a timm model's key names."""

    def __init__(self, spec: BackboneSpec, net: Any) -> None:
        super().__init__()
        self.spec, self.net, self.width = spec, net, int(net.num_features)

    def forward(self, images_BCHW: Tensor) -> Features:
        """Both outputs are taken after the final norm."""
        output = self.net.forward_features(images_BCHW)
        if output.ndim == 3:
            prefix = self.net.num_prefix_tokens
            has_cls = getattr(self.net, "cls_token", None) is not None
            return Features(output[:, prefix:], output[:, 0] if has_cls else None)
        if getattr(self.net, "output_fmt", None) == "NHWC":
            return Features(output.flatten(1, 2), None)
        return Features(output.flatten(2).transpose(1, 2), None)

    @cached_property
    def grid_size(self) -> int:
        """Cells along one side of the grid, at the spec's image size."""
        model, size = self.spec.model, self.spec.image_size
        if model in RESNETS:
            return math.ceil(size / RESNETS[model].stride)
        if isinstance(self.net, VisionTransformer | Beit):
            return self.net.patch_embed.grid_size[0]
        was_training, blank_BCHW = (
            self.training,
            next(self.parameters()).new_zeros(1, self.spec.in_channels, size, size),
        )
        with torch.no_grad():
            cells = self.eval()(blank_BCHW).grid_BLD.shape[1]
        self.train(was_training)
        return math.isqrt(cells)


def build_backbone(spec: BackboneSpec) -> Backbone:
    """With random weights, drawn as the paper's from-scratch agents draw them."""
    if spec.model in RESNETS:
        return Backbone(spec, GroupNormResNet(RESNETS[spec.model], spec.in_channels))
    if spec.model.startswith(TIMM_PREFIX):
        return Backbone(spec, _timm_model(spec))
    shape = (VITS | BEITS)[spec.model]
    settings: dict[str, Any] = {
        "img_size": spec.image_size,
        "patch_size": shape.patch,
        "in_chans": spec.in_channels,
        "embed_dim": shape.width,
        "depth": shape.depth,
        "num_heads": shape.heads,
        "num_classes": 0,
        "global_pool": "token",
        "norm_layer": partial(nn.LayerNorm, eps=spec.norm_eps),
    }
    if spec.model in VITS:
        return Backbone(spec, VisionTransformer(**settings))
    return Backbone(
        spec, Beit(**settings, init_values=LAYER_SCALE, use_abs_pos_emb=False, use_shared_rel_pos_bias=True)
    )


def timm_config(name: str) -> Any:
    """timm's record of a registered model. Hub and folder names, which timm would fetch and follow, are refused."""
    try:
        if ":" not in name and timm.is_model(name):
            return timm.get_pretrained_cfg(name)
    except RuntimeError:  # an unknown tag
        pass
    raise OvrlError(f"timm has no model {name!r}; see `timm.list_pretrained()` for its names.")


def _timm_model(spec: BackboneSpec) -> nn.Module:
    name = spec.model.removeprefix(TIMM_PREFIX)
    size: dict[str, Any] = {"img_size": spec.image_size} if timm_config(name).fixed_input_size else {}
    return timm.create_model(name, num_classes=0, in_chans=spec.in_channels, **size)
