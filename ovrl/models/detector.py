"""torchvision's Mask R-CNN on any of our backbones, and its file.

Shapes: N frames, H x W pixels, C channels, I instances.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead, FastRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from ovrl.errors import OvrlError
from ovrl.models.backbones import Backbone, build_backbone
from ovrl.models.description import IMAGENET_MEAN, IMAGENET_STD
from ovrl.models.detector_config import NORM_GROUPS, DetectorConfig
from ovrl.models.names import RESNETS, BackboneSpec
from ovrl.models.stored import ModelFormat
from ovrl.training.devices import autocast

DETECTOR = ModelFormat("detector", "detector.safetensors", "`make finetune TASK=detection`")
STRIDES = (4, 8, 16, 32)
SCORE_FLOOR = 0.05
BOX_CELLS = 7

Instances = dict[str, Tensor]
"""`boxes` [I, 4] as left, top, right, bottom; `labels` [I] from 1; `masks`; and for detections, `scores` [I]."""


@dataclass(frozen=True, kw_only=True)
class DetectorSpec:
    backbone: BackboneSpec
    shape: DetectorConfig
    categories: list[str]
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    scenes: list[str] = field(default_factory=list)
    """Those that it or its encoder was trained in."""


def padded_side(shape: DetectorConfig) -> int:
    """The square that holds a 4:3 frame: the input size of a backbone that takes only one."""
    return math.ceil(shape.short_side * 4 / 3 / STRIDES[-1]) * STRIDES[-1]


class _Pyramid(nn.Module):
    """Over a ResNet's stages. A backbone with one grid has that resized to each level, as in ViTDet."""

    def __init__(self, backbone: Backbone, width: int) -> None:
        super().__init__()
        self.backbone, self.has_stages = backbone, backbone.spec.model in RESNETS
        self.widths = backbone.net.stage_widths if self.has_stages else [backbone.width] * len(STRIDES)
        norm = partial(nn.GroupNorm, NORM_GROUPS)
        self.pyramid = FeaturePyramidNetwork(self.widths, width, LastLevelMaxPool(), norm)

    def forward(self, images_NCHW: Tensor) -> dict[str, Tensor]:
        if self.has_stages:
            maps = self.backbone.net.stages(images_NCHW)
        else:
            grid_NCHW = self.backbone(images_NCHW).grid_BLD.mT.unflatten(2, (self.backbone.grid_size, -1))
            maps = [F.interpolate(grid_NCHW, images_NCHW.shape[2] // stride, mode="bilinear") for stride in STRIDES]
        return self.pyramid({str(level): each for level, each in enumerate(maps)})


class _Fast(nn.Module):
    """Runs a part in low precision. The rest stays in fp32, since bf16 cannot hold a box's corners."""

    precision = torch.float32

    def __init__(self, part: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.part, self.out_channels = part, out_channels

    def forward(self, inputs: Tensor) -> Any:
        with autocast(inputs.device, self.precision):
            outputs = self.part(inputs)
        return outputs.float() if isinstance(outputs, Tensor) else {key: each.float() for key, each in outputs.items()}


class Detector(nn.Module):
    def __init__(self, spec: DetectorSpec, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.spec, shape, classes = spec, spec.shape, len(spec.categories) + 1
        pyramid = _Pyramid(backbone or build_backbone(spec.backbone), shape.width)
        levels, norm = len(pyramid.widths), partial(nn.GroupNorm, NORM_GROUPS)
        layers, side = [shape.width] * shape.head_layers, padded_side(shape)
        # Objects go to the levels that they would at the paper's 256 pixels.
        pool = partial(
            MultiScaleRoIAlign,
            list(map(str, range(levels))),
            sampling_ratio=2,
            canonical_scale=shape.short_side * 7 // 8,
        )
        anchors = [(shape.anchor_scale * STRIDES[0] << level,) for level in range(levels + 1)]
        box_head = FastRCNNConvFCHead((shape.width, BOX_CELLS, BOX_CELLS), layers, [shape.hidden_size], norm)
        self.net = MaskRCNN(
            _Fast(pyramid, shape.width),
            min_size=shape.short_side,
            max_size=side,
            size_divisible=STRIDES[levels - 1] if pyramid.has_stages else side,
            image_mean=list(spec.mean),
            image_std=list(spec.std),
            rpn_anchor_generator=AnchorGenerator(anchors, [(0.5, 1.0, 2.0)] * len(anchors)),
            rpn_pre_nms_top_n_train=2 * shape.proposals,
            rpn_pre_nms_top_n_test=shape.proposals,
            rpn_post_nms_top_n_train=shape.proposals,
            rpn_post_nms_top_n_test=shape.proposals,
            box_roi_pool=pool(BOX_CELLS),
            box_head=_Fast(box_head, shape.hidden_size),
            box_predictor=FastRCNNPredictor(shape.hidden_size, classes),
            box_batch_size_per_image=shape.regions,
            box_score_thresh=SCORE_FLOOR,
            mask_roi_pool=pool(shape.mask_size // 2),
            mask_head=_Fast(MaskRCNNHeads(shape.width, layers, 1, norm), shape.width),
            mask_predictor=MaskRCNNPredictor(shape.width, shape.width, classes),
        )

    @property
    def backbone(self) -> Backbone:
        return self.net.backbone.part.backbone

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def set_precision(self, precision: torch.dtype) -> None:
        for part in self.modules():
            if isinstance(part, _Fast):
                part.precision = precision

    def compile_pyramid(self) -> None:
        """The heads see a new number of regions at every step, so they stay as they are."""
        self.net.backbone.part.compile()

    def keep_only(self, least_score: float) -> None:
        self.net.roi_heads.score_thresh = least_score

    def forward(self, frames: Sequence[Tensor], truths: Sequence[Instances] | None = None) -> Any:
        """Frames are uint8 [H, W, 3]. In training this gives the losses against `truths`."""
        torch.backends.cudnn.benchmark = False  # it would tune itself again for each new number of regions
        return self.net([frame.to(self.device).permute(2, 0, 1) / 255 for frame in frames], truths)

    @torch.no_grad()
    def detect(self, frames: Iterable[Tensor | np.ndarray]) -> list[Instances]:
        """In each frame's own pixels. Masks are probabilities, [I, 1, H, W]."""
        images = [each if isinstance(each, Tensor) else torch.from_numpy(np.array(each)) for each in frames]
        for image in images:
            if image.dtype != torch.uint8 or image.ndim != 3 or image.shape[2] != 3:
                raise OvrlError(f"a frame is {image.dtype} {list(image.shape)}; give uint8 RGB frames [N, H, W, 3].")
        return self.eval()(images) if images else []


def save_detector(path: Path, detector: Detector) -> None:
    DETECTOR.save(path, detector, {"spec": asdict(detector.spec)})


def load_detector(source: str | Path) -> Detector:
    """From a `detector.safetensors`, or from the run folder that holds one."""

    def build(stored: dict[str, Any]) -> Detector:
        spec = stored["spec"]
        parts = {"backbone": BackboneSpec(**spec["backbone"]), "shape": DetectorConfig(**spec["shape"])}
        return Detector(DetectorSpec(**spec | parts))

    return DETECTOR.load(Path(source), build)[0]
