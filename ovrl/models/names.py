"""The backbones by name. Nothing here loads torch, so that a mistyped name fails at once."""

from dataclasses import dataclass
from typing import NamedTuple

from ovrl.errors import OvrlError

TIMM_PREFIX = "timm:"
HUB_PREFIX = "hf:"
MAX_IMAGE_SIZE = 2048


class TransformerShape(NamedTuple):
    width: int
    depth: int
    heads: int
    patch: int


class ResNetShape(NamedTuple):
    base_width: int
    blocks: tuple[int, ...]
    """Bottlenecks in each stage."""

    @property
    def stride(self) -> int:
        return 2 ** (len(self.blocks) + 1)


VITS = {
    "vit_tiny": TransformerShape(96, 3, 3, 8),
    "vit_small": TransformerShape(384, 12, 6, 16),
    "vit_base": TransformerShape(768, 12, 12, 16),
    "vit_large": TransformerShape(1024, 24, 16, 16),
}
# data2vec's backbones: the same sizes, with a relative position bias and LayerScale.
BEITS = {name.replace("vit_", "beit_"): shape for name, shape in VITS.items()}
RESNETS = {
    "resnet_tiny": ResNetShape(16, (1, 1)),
    "resnet_mini": ResNetShape(16, (1, 2, 2)),
    "resnet50_half": ResNetShape(32, (3, 4, 6, 3)),
    "resnet50": ResNetShape(64, (3, 4, 6, 3)),
}
MODELS = (*VITS, *BEITS, *RESNETS)


@dataclass(frozen=True)
class BackboneSpec:
    """All that is needed to build a backbone again. `dataclasses.asdict` gives its JSON form."""

    model: str
    """One of MODELS, or timm:NAME."""
    image_size: int
    in_channels: int = 3
    norm_eps: float = 1e-6
    """Of the LayerNorms in the ViTs and BEiTs of MODELS."""

    def __post_init__(self) -> None:
        check_model(self.model)
        shape = (VITS | BEITS).get(self.model)
        smallest = shape.patch if shape else 16
        if not smallest <= self.image_size <= MAX_IMAGE_SIZE:
            raise OvrlError(
                f"image_size is {self.image_size}, which {self.model} cannot take; "
                f"give {smallest} to {MAX_IMAGE_SIZE} pixels."
            )


def check_model(model: str) -> None:
    if model not in MODELS and not model.startswith(TIMM_PREFIX):
        raise OvrlError(f"there is no model {model!r}; choose from {', '.join(MODELS)} or {TIMM_PREFIX}NAME.")


def is_download(source: object) -> bool:
    """Whether an encoder is named as a published model rather than by a path."""
    return str(source).startswith((TIMM_PREFIX, HUB_PREFIX))
