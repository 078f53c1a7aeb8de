"""Other people's encoders: MAE, VC-1, data2vec and OVRL checkpoints, timm's models and Hugging Face's.

Each reader gives weights under timm's key names, and a description. None runs code from a file.
"""

import re
from pathlib import Path
from typing import Any

import safetensors
import timm
import torch
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.files import read_json
from ovrl.models.backbones import timm_config
from ovrl.models.description import EncoderDescription, Preprocessing
from ovrl.models.names import BEITS, RESNETS, TIMM_PREFIX, VITS, BackboneSpec, TransformerShape

Weights = dict[str, Tensor]
Loaded = tuple[Weights, EncoderDescription]

HUB_WEIGHTS = "model.safetensors"
OLD_PICKLE_START = b"\x80\x02\x8a\x0a"
IMAGENET_EVALUATION = Preprocessing(crop_fraction=224 / 256)
PRETRAINING_ONLY = re.compile(r"decoder_|mask_token$|lm_head\.|.*relative_position_index$")
BIAS_TABLE = "rel_pos_bias.relative_position_bias_table"
DINOV2 = {384: "vit_small_patch14_dinov2", 768: "vit_base_patch14_dinov2", 1024: "vit_large_patch14_dinov2"}
TRANSFORMERS_TO_TIMM = {
    r"^vit\.|^dinov2\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


class _Ignored:
    """Stands in for any class or function that a pickle names, such as its authors' config objects."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(len(OLD_PICKLE_START)) == OLD_PICKLE_START:  # torch 2.16 no longer holds that safe to read
            raise OvrlError(
                f"{path} is in the format of PyTorch before 1.6, which cannot be read safely; "
                "if you trust it, torch.load it with weights_only=False and torch.save it again."
            )
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [(type("Ignored", (_Ignored,), {}), name) for name in names]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise OvrlError(
            f"{path} is not a PyTorch checkpoint that can be read without running code ({type(error).__name__}); "
            "fetch it again, or save its weights as .safetensors."
        ) from error


def read_safetensors(path: Path) -> tuple[Weights, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise OvrlError(f"{path} is not a whole safetensors file ({error}); copy it again.") from error


def from_checkpoint(checkpoint: Any, path: Path) -> Loaded:
    """The layout and the model's size are told by the keys and shapes."""
    if isinstance(checkpoint, dict):
        checkpoint = checkpoint.get("teacher", checkpoint.get("model", checkpoint))
    named = checkpoint.items() if isinstance(checkpoint, dict) else ()
    weights = {str(key).removeprefix("module."): value for key, value in named if isinstance(value, Tensor)}
    if "backbone.conv1.weight" in weights:
        return _ovrl_resnet(weights, path)
    if "patch_embed.proj.weight" not in weights or not weights.keys() & {"pos_embed", BIAS_TABLE}:
        raise OvrlError(f"{path} holds no encoder that ovrl knows; give one in a layout listed in docs/encoders.md.")

    weights = {key: value for key, value in weights.items() if not PRETRAINING_ONLY.match(key)}
    width, patch = len(weights["patch_embed.proj.weight"]), weights["patch_embed.proj.weight"].shape[-1]
    if BIAS_TABLE in weights:
        method, family, grid = "data2vec", BEITS, (round(len(weights[BIAS_TABLE]) ** 0.5) + 1) // 2
    else:
        method, family, grid = "mae", VITS, round(weights["pos_embed"].shape[1] ** 0.5)
    spec = BackboneSpec(_transformer_name(family, width, patch, path), grid * patch)
    return weights, EncoderDescription(spec, method, IMAGENET_EVALUATION)


def _transformer_name(family: dict[str, TransformerShape], width: int, patch: int, source: object) -> str:
    for name, shape in family.items():
        if (shape.width, shape.patch) == (width, patch):
            return name
    raise OvrlError(f"{source} has width {width} and {patch} px patches; give one of {', '.join(family)}.")


def _ovrl_resnet(weights: Weights, path: Path) -> Loaded:
    weights = {key.removeprefix("backbone."): value for key, value in weights.items() if not key.startswith("head.")}
    for name, shape in RESNETS.items():
        if shape.base_width == len(weights["conv1.weight"]):
            return weights, EncoderDescription(BackboneSpec(name, 224), "dino", IMAGENET_EVALUATION)
    raise OvrlError(f"{path} has a stem of {len(weights['conv1.weight'])} channels; give one of {', '.join(RESNETS)}.")


def from_timm(name: str) -> Loaded:
    config = timm_config(name)
    try:
        weights = timm.create_model(name, pretrained=True, num_classes=0).state_dict()
    except Exception as error:  # the hub's client raises many kinds
        raise _download_failed(f"{TIMM_PREFIX}{name}", error) from error
    interpolation = "bilinear" if config.interpolation == "bilinear" else "bicubic"
    steps = Preprocessing(config.mean, config.std, interpolation, config.crop_pct, config.crop_mode == "squash")  # type: ignore[arg-type]
    return weights, EncoderDescription(BackboneSpec(TIMM_PREFIX + name, config.input_size[-1]), "timm", steps)


def from_hub(name: str) -> Loaded:
    from huggingface_hub import hf_hub_download

    try:
        files = [hf_hub_download(name, file) for file in ("config.json", "preprocessor_config.json", HUB_WEIGHTS)]
    except Exception as error:
        raise _download_failed(name, error) from error
    return from_transformers(Path(files[0]).parent)


def _download_failed(name: str, error: Exception) -> OvrlError:
    return OvrlError(
        f"the weights of {name} could not be fetched ({type(error).__name__}); "
        "check the name and the connection, or copy a Hugging Face cache that has them."
    )


def from_transformers(folder: Path) -> Loaded:
    """A ViT or DINOv2 as the `transformers` library saves it."""
    config, processor = read_json(folder / "config.json"), read_json(folder / "preprocessor_config.json")
    kind, width = config.get("model_type"), config.get("hidden_size")
    is_plain = config.get("hidden_act") == "gelu" and config.get("num_attention_heads", 0) * 64 == width
    if kind == "vit" and is_plain:
        model = _transformer_name(VITS, width, config["patch_size"], folder)
    elif kind == "dinov2" and is_plain and width in DINOV2:
        model = TIMM_PREFIX + DINOV2[width]
    else:
        raise OvrlError(f"{folder} is not a standard ViT or DINOv2; load its timm port as {TIMM_PREFIX}NAME.")

    weights = {}
    for key, value in read_safetensors(folder / HUB_WEIGHTS)[0].items():
        for pattern, replacement in TRANSFORMERS_TO_TIMM.items():
            key = re.sub(pattern, replacement, key)
        if not key.startswith(("classifier.", "pooler.", "embeddings.mask_token")):
            weights[key] = value
    for key in [key for key in weights if ".query." in key]:
        parts = [key.replace("query", part) for part in ("query", "key", "value")]
        if weights.keys() >= set(parts):
            weights[key.replace("query", "qkv")] = torch.cat([weights.pop(part) for part in parts])

    resized = processor["size"]
    short_side = resized.get("shortest_edge") if isinstance(resized, dict) else None
    size = processor["crop_size"]["height"] if short_side else config["image_size"]
    steps = Preprocessing(
        mean=tuple(processor["image_mean"]),
        std=tuple(processor["image_std"]),
        interpolation="bicubic" if processor.get("resample") == 3 else "bilinear",
        crop_fraction=size / (short_side or size),
        squash=short_side is None,
        floor_offset=True,
    )
    return weights, EncoderDescription(BackboneSpec(model, size, norm_eps=config["layer_norm_eps"]), kind, steps)
