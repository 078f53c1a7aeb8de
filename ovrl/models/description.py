"""What travels with an encoder's weights."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ovrl.models.names import BackboneSpec

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """Resize with antialiasing, crop the centre, scale to [0, 1], then subtract `mean` and divide by `std`."""

    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    interpolation: Literal["bilinear", "bicubic"] = "bicubic"
    crop_fraction: float = 1.0
    """The short side is resized to image_size / crop_fraction."""
    squash: bool = False
    """Resize both sides to that length, whatever the aspect ratio."""
    floor_offset: bool = False
    """Round an odd margin down, as `transformers` does, and not to even, as torchvision does."""


@dataclass(frozen=True)
class EncoderDescription:
    backbone: BackboneSpec
    """At the size that it was trained at."""
    method: str
    """How it was trained, such as "mae", or where it came from."""
    preprocessing: Preprocessing = Preprocessing()
    scenes: list[str] = field(default_factory=list)
    """The scenes that it was trained on, where known."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        steps = stored["preprocessing"]
        preprocessing = Preprocessing(**steps | {"mean": tuple(steps["mean"]), "std": tuple(steps["std"])})
        return cls(BackboneSpec(**stored["backbone"]), stored["method"], preprocessing, list(stored["scenes"]))
