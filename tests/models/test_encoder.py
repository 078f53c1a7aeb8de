import argparse
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

import ovrl
from ovrl.errors import OvrlError
from ovrl.models.backbones import build_backbone
from ovrl.models.description import EncoderDescription
from ovrl.models.encoder import load_backbone, save_encoder
from ovrl.models.names import BackboneSpec
from ovrl.models.weights import resize_relative_bias

EXAMPLE = Path(__file__).parents[2] / "examples" / "features_with_timm.py"


def random_backbone(model, size=64):
    torch.manual_seed(0)
    backbone = build_backbone(BackboneSpec(model, size)).eval().requires_grad_(False)
    for weight in backbone.parameters():
        weight += 0.05 * torch.randn_like(weight)
    return backbone


def saved(folder, backbone):
    save_encoder(folder / "encoder.safetensors", backbone, EncoderDescription(backbone.spec, "mae", scenes=["a"]))
    return folder / "encoder.safetensors"


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.fixture
def photo(house):
    return Image.open(house / "03-rgb.png").convert("RGB").resize((640, 480))


@pytest.mark.parametrize("model", ["vit_tiny", "beit_tiny", "resnet_tiny"])
def test_an_encoder_comes_back_whole_and_takes_any_size(tmp_path, model):
    backbone = random_backbone(model)
    saved(tmp_path, backbone)
    loaded, description = load_backbone(tmp_path)
    assert_same_weights(loaded, backbone)
    assert description == EncoderDescription(backbone.spec, "mae", scenes=["a"])
    for size in (24, 128):
        grid = ovrl.load_encoder(tmp_path, image_size=size)(np.zeros((2, 30, 40, 3), np.uint8)[..., ::-1])
        assert grid.shape == (2, (size // 8) ** 2, backbone.width)


@pytest.mark.parametrize("model", ["vit_tiny", "resnet_tiny"])
def test_six_channels_start_as_the_pretrained_three(tmp_path, model):
    backbone, images = random_backbone(model), torch.randn(2, 3, 64, 64)
    fused, _ = load_backbone(saved(tmp_path, backbone), in_channels=6)
    torch.testing.assert_close(fused(images.repeat(1, 2, 1, 1)).grid_BLD, backbone(images).grid_BLD, atol=1e-4, rtol=0)


def test_positions_are_resized_bicubically_without_antialiasing(tmp_path):
    backbone = random_backbone("vit_tiny", 112)
    cls, grid = backbone.net.pos_embed.split([1, 196], 1)
    expected = F.interpolate(grid.mT.reshape(1, 96, 14, 14), (8, 8), mode="bicubic").flatten(2).mT
    resized = load_backbone(saved(tmp_path, backbone), 64)[0].net.pos_embed
    torch.testing.assert_close(resized, torch.cat([cls, expected], 1))


@pytest.mark.parametrize("grid", [8, 16])
def test_a_relative_bias_is_read_at_beits_offsets(grid):
    """A cubic spline reproduces a cubic, so a table that is one in the stretched offsets has a known answer."""
    ratio = {8: 1.01, 16: 1.02350}[grid]
    offsets = torch.cumsum(ratio ** torch.arange(13), 0)
    assert grid == 8 or offsets[-1].item() == pytest.approx(15, abs=1e-2)

    def table(places):
        return torch.cat([((places[:, None] / 10) ** 3 + places / 10).reshape(-1, 1), torch.tensor([[7.0], [8], [9]])])

    resized = resize_relative_bias(table(torch.cat([-offsets.flip(0), torch.zeros(1), offsets])), grid)
    torch.testing.assert_close(resized, table(torch.arange(1.0 - grid, grid)), atol=1e-2, rtol=0)


def test_the_timm_example_gives_the_same_features(tmp_path, photo):
    path, example = saved(tmp_path, random_backbone("vit_tiny")), runpy.run_path(str(EXAMPLE))
    frames = torch.from_numpy(np.array(photo))[None]
    for size in (64, 128):
        theirs = example["features"](*example["load"](str(path), size), frames)
        torch.testing.assert_close(theirs, ovrl.load_encoder(path, size)(frames))


class Settings:
    """Stands for the config objects that checkpoints hold. Unpickling it would leave a file."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return shutil.copyfile, (__file__, self.mark)


def test_an_mae_or_vc1_checkpoint_loads_without_running_its_code(tmp_path, photo):
    backbone = random_backbone("vit_tiny")
    extras = {"mask_token": torch.zeros(1), "decoder_pos_embed": torch.zeros(1), "decoder_blocks.0.x": torch.zeros(1)}
    others = {"args": argparse.Namespace(lr=np.float64(1)), "config": Settings(tmp_path / "ran"), "epoch": 799}
    torch.save({"model": backbone.net.state_dict() | extras, **others}, tmp_path / "mae.pth")
    encoder = ovrl.load_encoder(tmp_path / "mae.pth", 224)
    assert_same_weights(load_backbone(tmp_path / "mae.pth")[0], backbone)
    assert not (tmp_path / "ran").exists()

    steps = [transforms.Resize(256, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(224)]
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = transforms.Compose([*steps, transforms.ToTensor(), normalise])(photo)
    assert (encoder.preprocess(np.asarray(photo)[None])[0] - expected).abs().mean() < 0.01


def test_a_data2vec_checkpoint_gives_its_student(tmp_path):
    backbone = random_backbone("beit_tiny")
    extras = dict.fromkeys(("mask_token", "lm_head.weight", "rel_pos_bias.relative_position_index"), torch.zeros(1))
    checkpoint = {"model": backbone.net.state_dict() | extras, "model_ema": {}, "args": argparse.Namespace()}
    torch.save(checkpoint, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(OvrlError, match=r"old\.pth is in the format of PyTorch before 1\.6"):
        load_backbone(tmp_path / "old.pth")
    torch.save(checkpoint, tmp_path / "d2v.pth")
    assert_same_weights(load_backbone(tmp_path / "d2v.pth")[0], backbone)
    assert {"blocks.0.attn.q_bias", "blocks.0.gamma_1"} < checkpoint["model"].keys()


def test_an_ovrl_checkpoint_gives_its_teachers_backbone(tmp_path):
    backbone = random_backbone("resnet50_half", 224)
    teacher = {f"module.backbone.{key}": value for key, value in backbone.net.state_dict().items()}
    torch.save({"teacher": teacher | {"module.head.mlp.0.bias": torch.zeros(1)}, "student": {}}, tmp_path / "dino.pth")
    assert_same_weights(load_backbone(tmp_path / "dino.pth")[0], backbone)
    assert {"module.backbone.layer4.0.downsample.1.bias", "module.backbone.layer1.2.bn3.weight"} < teacher.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("norm.bias"), "lacks weights.*norm.bias"),
        (lambda weights: weights.update({"fc_norm.bias": torch.zeros(96)}), "unknown weights.*fc_norm.bias"),
        (lambda weights: weights.update({"norm.bias": torch.zeros(9)}), r"norm.bias has shape \(9,\)"),
        (lambda weights: weights["norm.bias"].fill_(float("nan")), "norm.bias is not finite"),
        (lambda weights: weights.clear(), "holds no encoder"),
    ],
)
def test_a_key_that_does_not_match_is_an_error(tmp_path, change, message):
    change(weights := random_backbone("vit_tiny").net.state_dict())
    save_file(weights, tmp_path / "other.safetensors")
    with pytest.raises(OvrlError, match=message):
        ovrl.load_encoder(tmp_path / "other.safetensors")


def test_bad_files_and_frames_are_refused(tmp_path):
    path = saved(tmp_path, random_backbone("vit_tiny"))
    with pytest.raises(OvrlError, match="give uint8 RGB frames"):
        ovrl.load_encoder(path)(torch.zeros(1, 64, 64, 3))
    save_file(load_file(path), tmp_path / "new.safetensors", {"ovrl_encoder": json.dumps({"version": 2})})
    (tmp_path / "cut.safetensors").write_bytes(path.read_bytes()[:-9])
    (tmp_path / "page.pth").write_text("<html>Sign in to download</html>")
    messages = {
        "new.safetensors": "version 2",
        "cut.safetensors": "not a whole",
        "page.pth": "not a PyTorch",
        "x": "exist",
    }
    for name, message in messages.items():
        with pytest.raises(OvrlError, match=message):
            ovrl.load_encoder(tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_a_timm_model_gives_timms_features(photo, name):
    """It downloads the model."""
    model = timm.create_model(name, pretrained=True).eval()
    image = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(photo)[None]
    encoder = ovrl.load_encoder(f"timm:{name}")
    assert (encoder.preprocess(np.asarray(photo)[None]) - image).abs().mean() < 0.01
    with torch.no_grad():
        output = model.forward_features(image)
        expected = output[:, 1:] if output.ndim == 3 else output.flatten(2).mT
        torch.testing.assert_close(encoder.backbone(image).grid_BLD, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_a_hub_model_gives_the_features_of_its_own_loader(photo, name, monkeypatch):
    """It downloads the model."""
    monkeypatch.setenv("USE_HUB_KERNELS", "0")
    transformers = pytest.importorskip("transformers")
    image = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt").pixel_values
    expected = transformers.AutoModel.from_pretrained(name)(image).last_hidden_state[:, 1:]
    encoder = ovrl.load_encoder(f"hf:{name}")
    torch.testing.assert_close(encoder.backbone(image).grid_BLD, expected, atol=1e-3, rtol=0)
    assert torch.cosine_similarity(encoder(np.asarray(photo)[None]), expected, 2).mean() > 0.99
