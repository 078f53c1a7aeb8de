"""Encoder files, and the module that takes raw frames to features.

N frames, H and W pixels, C channels, L grid cells (row-major), D features.
"""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.errors import OvrlError
from ovrl.files import atomic_path, check_version
from ovrl.models import foreign_weights
from ovrl.models.backbones import Backbone, build_backbone
from ovrl.models.description import EncoderDescription, Preprocessing
from ovrl.models.names import HUB_PREFIX, TIMM_PREFIX
from ovrl.models.weights import load_weights

ENCODER_FILE = "encoder.safetensors"
ENCODER_FORMAT = 1
METADATA_KEY = "ovrl_encoder"


class Encoder(nn.Module):
    """Raw uint8 frames [N, H, W, 3] of any size to grid features [N, L, D]."""

    def __init__(self, backbone: Backbone, description: EncoderDescription) -> None:
        super().__init__()
        self.backbone, self.description = backbone, description

    def forward(self, frames_NHWC: Tensor | np.ndarray) -> Tensor:
        return self.backbone(self.preprocess(frames_NHWC)).grid_BLD

    def preprocess(self, frames_NHWC: Tensor | np.ndarray) -> Tensor:
        """The backbone's input, on its device."""
        if isinstance(frames_NHWC, np.ndarray):
            frames_NHWC = torch.from_numpy(frames_NHWC.copy())  # which may be read-only, or a reversed view
        if frames_NHWC.dtype != torch.uint8 or frames_NHWC.ndim != 4 or frames_NHWC.shape[3] != 3:
            raise OvrlError(
                f"the frames are {frames_NHWC.dtype} {list(frames_NHWC.shape)}; give uint8 RGB frames [N, H, W, 3]."
            )
        weight, steps = next(self.parameters()), self.description.preprocessing
        images_NCHW = frames_NHWC.to(weight.device).permute(0, 3, 1, 2).float()
        images_NCHW = _resize_and_crop(images_NCHW, self.backbone.spec.image_size, steps) / 255
        mean, std = images_NCHW.new_tensor([steps.mean, steps.std])[..., None, None]
        return ((images_NCHW - mean) / std).to(weight.dtype)


def _resize_and_crop(images_NCHW: Tensor, size: int, steps: Preprocessing) -> Tensor:
    sides, short = images_NCHW.shape[2:], int(size / steps.crop_fraction)
    height, width = (short if steps.squash else side * short // min(sides) for side in sides)
    resized_NCHW = F.interpolate(images_NCHW, (height, width), mode=steps.interpolation, antialias=True)
    top, left = ((int if steps.floor_offset else round)((side - size) / 2) for side in (height, width))
    return resized_NCHW[..., top : top + size, left : left + size].clamp(0, 255)


def load_encoder(path: str | Path, image_size: int | None = None) -> Encoder:
    """A pretrained encoder with its own preprocessing, in evaluation mode. See `load_backbone` for `path`."""
    return Encoder(*load_backbone(path, image_size)).eval()


def load_backbone(
    source: str | Path, image_size: int | None = None, in_channels: int = 3
) -> tuple[Backbone, EncoderDescription]:
    """`source` is a run folder, a weights file, a Hugging Face model's folder, timm:NAME or hf:OWNER/NAME.

    `image_size` is by default the one it was trained at. With more `in_channels`, the first layer's filters are
    repeated and scaled, so that an image stacked on itself gives the features of that image.
    """
    weights, description = _read(str(source))
    size = description.backbone.image_size if image_size is None else image_size
    backbone = build_backbone(replace(description.backbone, image_size=size, in_channels=in_channels))
    load_weights(backbone, weights, source)
    return backbone, description


def save_encoder(path: Path, backbone: Backbone, description: EncoderDescription) -> None:
    weights = {key: value.detach().cpu().contiguous() for key, value in backbone.net.state_dict().items()}
    metadata = {METADATA_KEY: json.dumps({"version": ENCODER_FORMAT, **asdict(description)})}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata))  # save_file would ignore the umask


def _read(source: str) -> tuple[dict[str, Tensor], EncoderDescription]:
    if source.startswith(TIMM_PREFIX):
        return foreign_weights.from_timm(source.removeprefix(TIMM_PREFIX))
    if source.startswith(HUB_PREFIX):
        return foreign_weights.from_hub(source.removeprefix(HUB_PREFIX))
    path = Path(source).expanduser()
    if (path / foreign_weights.HUB_WEIGHTS).is_file():
        return foreign_weights.from_transformers(path)
    if path.is_dir():
        path /= ENCODER_FILE
    if not path.is_file():
        raise OvrlError(
            f"{path} does not exist; give a finished `ovrl pretrain` folder, a weights file, "
            f"{TIMM_PREFIX}NAME or {HUB_PREFIX}OWNER/NAME."
        )
    if path.suffix != ".safetensors":
        return foreign_weights.from_checkpoint(foreign_weights.read_pickle(path), path)
    weights, metadata = foreign_weights.read_safetensors(path)
    if METADATA_KEY not in metadata:
        return foreign_weights.from_checkpoint(weights, path)
    try:
        stored = json.loads(metadata[METADATA_KEY])
        check_version(path, stored["version"], ENCODER_FORMAT)
        return weights, EncoderDescription.from_json(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise OvrlError(f"{path} has a damaged description ({error!r}); copy the file again.") from error
