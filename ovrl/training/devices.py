"""Which device trains, in what precision, and whether it compiles. Every training loop decides here."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ovrl.errors import OvrlError
from ovrl.render.toolchain import check_compiler, check_triton

ATTENTION_BY_SPEED = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def choose_device(name: Literal["auto", "cpu", "cuda"]) -> str:
    if name == "cuda" and not torch.cuda.is_available():
        raise OvrlError("device is cuda, but torch sees no GPU; check `ovrl doctor`, or give --device cpu.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bf16 itself. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose_precision(device: torch.device, name: Literal["auto", "bf16", "fp32"] = "auto") -> torch.dtype:
    """The type of matrix products. Weights and optimiser state are fp32 in either case."""
    return torch.bfloat16 if name == "bf16" or (name == "auto" and has_fast_bf16(device)) else torch.float32


@contextmanager
def autocast(device: torch.device, precision: torch.dtype) -> Iterator[None]:
    """Wrap a forward pass in this, and leave the backward pass outside."""
    is_bf16, attention = precision == torch.bfloat16, ATTENTION_BY_SPEED
    if is_bf16 and device.type == "cpu":
        # There, plain bf16 products are several times as fast as the fused kernel's backward pass.
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
        attention = [SDPBackend.MATH]
    with torch.autocast(device.type, torch.bfloat16, enabled=is_bf16), sdpa_kernel(attention, set_priority=True):
        yield


def should_compile(device: torch.device, asked: bool | None = None) -> bool:
    """By default on a GPU only: on a CPU, compiling takes longer than most runs there."""
    if not (device.type == "cuda" if asked is None else asked):
        return False
    if device.type == "cuda":
        check_triton()
    else:
        check_compiler("torch.compile", "CXX", ["g++", "clang++"])
    torch._dynamo.config.recompile_limit = 32  # past this many shapes a block would run uncompiled, without a word
    torch._dynamo.config.optimize_ddp = False  # it would cut each block's graph in two
    return True


def compile_backbones(backbones: Iterable[nn.Module], device: torch.device, asked: bool | None) -> None:
    if should_compile(device, asked):
        for backbone in backbones:  # block by block: they share one graph, which compiles in seconds
            for block in getattr(backbone.net, "blocks", [backbone]):
                block.compile()


def prepare_device(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True


def synchronise(device: torch.device) -> None:
    """Wait for the work that this thread has queued."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
