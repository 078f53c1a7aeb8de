"""Features from an ovrl ViT without ovrl, for environments held on Python 3.9. Needs torch, timm and safetensors.

    python features_with_timm.py encoder.safetensors

`features` gives what `ovrl.load_encoder(path, image_size)` gives, for an encoder pretrained by MAE.
"""

import json
import sys

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer

HEADS = {"vit_tiny": 3, "vit_small": 6, "vit_base": 12, "vit_large": 16}


def load(path, image_size=128):
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["ovrl_encoder"])
    weights, spec = load_file(path), description["backbone"]
    width, _, _, patch = weights["patch_embed.proj.weight"].shape

    old, new = spec["image_size"] // patch, image_size // patch
    cls_position, grid = weights["pos_embed"].split([1, old * old], dim=1)
    grid = F.interpolate(grid.reshape(1, old, old, width).permute(0, 3, 1, 2), (new, new), mode="bicubic")
    weights["pos_embed"] = torch.cat([cls_position, grid.flatten(2).transpose(1, 2)], dim=1)

    model = VisionTransformer(
        img_size=image_size,
        patch_size=patch,
        embed_dim=width,
        depth=sum(key.endswith("qkv.weight") for key in weights),
        num_heads=HEADS[spec["model"]],
        num_classes=0,
        norm_layer=lambda features, **options: torch.nn.LayerNorm(features, spec["norm_eps"], **options),
    )
    model.load_state_dict(weights)
    return model.eval(), description["preprocessing"]


def features(model, preprocessing, frames):
    """uint8 [N, H, W, 3] to [N, L, D]."""
    size, sides = model.patch_embed.img_size[0], frames.shape[1:3]
    height, width = (side * size // min(sides) for side in sides)
    images = F.interpolate(frames.permute(0, 3, 1, 2).float(), (height, width), mode="bicubic", antialias=True)
    top, left = round((height - size) / 2), round((width - size) / 2)
    images = images[..., top : top + size, left : left + size].clamp(0, 255) / 255
    mean, std = images.new_tensor([preprocessing["mean"], preprocessing["std"]])[..., None, None]
    return model.forward_features((images - mean) / std)[:, 1:]


if __name__ == "__main__":
    print(features(*load(sys.argv[1]), torch.randint(256, (1, 480, 640, 3), dtype=torch.uint8)).shape)
