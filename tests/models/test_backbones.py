import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.models.backbones import build_backbone
from ovrl.models.names import BackboneSpec


@pytest.mark.parametrize(
    ("model", "size", "count"),
    [
        ("vit_small", 128, 21_614_976),
        ("vit_small", 224, 21_665_664),
        ("vit_base", 128, 85_697_280),
        ("vit_base", 224, 85_798_656),
        ("resnet50_half", 128, 5_892_640),
        ("resnet50", 128, 23_508_032),
    ],
)
def test_parameter_counts_are_the_references(model, size, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in build_backbone(BackboneSpec(model, size)).parameters()) == count


@pytest.mark.parametrize(
    ("model", "size", "grid", "has_cls"),
    [
        ("vit_tiny", 64, 8, True),
        ("beit_tiny", 44, 5, True),
        ("resnet_tiny", 60, 8, False),
        ("resnet50_half", 128, 4, False),
        ("timm:test_vit", 64, 4, True),
        ("timm:test_resnet", 64, 2, False),
    ],
)
def test_the_grid_is_as_announced(model, size, grid, has_cls):
    backbone = build_backbone(BackboneSpec(model, size, in_channels=6))
    features = backbone(torch.zeros(2, 6, size, size))
    assert (backbone.grid_size, features.grid_BLD.shape) == (grid, (2, grid * grid, backbone.width))
    assert (features.cls_BD is not None) == has_cls and backbone.training


@pytest.mark.parametrize(
    ("model", "size", "message"),
    [
        ("vit_huge", 64, "choose from vit_tiny"),
        ("vit_base", 8, "give 16 to 2048"),
        ("timm:nothing", 64, "timm has no model"),
        ("timm:test_vit.no_such_tag", 64, "timm has no model"),
        ("timm:local-dir:somewhere", 64, "timm has no model"),
    ],
)
def test_a_bad_spec_is_refused(model, size, message):
    with pytest.raises(OvrlError, match=message):
        build_backbone(BackboneSpec(model, size))
