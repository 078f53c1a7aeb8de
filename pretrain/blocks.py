"""timm's ViT and BEiT blocks, run so that tokens whose outputs nobody reads cost less. The results are the same.

B images, N tokens, M wanted tokens, L patches, P values of a patch (row, column, channel), D features, A heads.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def patchify(images_BCHW: Tensor, patch: int) -> Tensor:
    """[B, L, P], row by row."""
    return (
        images_BCHW.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)
    )


def embed_patches(projection: nn.Conv2d, patches_BLP: Tensor) -> Tensor:
    return F.linear(patches_BLP, projection.weight.permute(0, 2, 3, 1).flatten(1), projection.bias)


def take(tokens_BND: Tensor, places_BM: Tensor) -> Tensor:
    return tokens_BND.gather(1, places_BM[..., None].expand(-1, -1, tokens_BND.shape[2]))


def norm_in_fp32(norm: nn.Module, tokens_BND: Tensor) -> Tensor:
    """As autocast does on a GPU. Given bf16, the CPU's kernel sums the gain's gradient in bf16 and loses most of it."""
    return norm(tokens_BND.float())


def vit_block(block: Any, tokens_BND: Tensor, first_wanted: int = 0) -> Tensor:
    """The outputs from `first_wanted` on. Earlier tokens serve only as keys and values."""
    attention, width = block.attn, tokens_BND.shape[2]
    normed_BND = norm_in_fp32(block.norm1, tokens_BND)
    if first_wanted:
        weight, bias = attention.qkv.weight, attention.qkv.bias
        queries = F.linear(normed_BND[:, first_wanted:], weight[:width], bias[:width])
        keys, values = F.linear(normed_BND, weight[width:], bias[width:]).chunk(2, 2)
        tokens_BND = tokens_BND[:, first_wanted:]
    else:
        queries, keys, values = attention.qkv(normed_BND).chunk(3, 2)
    tokens_BND = tokens_BND + attention.proj(_attend(queries, keys, values, attention.num_heads))
    return tokens_BND + block.mlp(norm_in_fp32(block.norm2, tokens_BND))


def beit_block(
    block: Any, tokens_BND: Tensor, bias_1ANN: Tensor, wanted_BM: Tensor | None, kept_B2: Tensor | None, dropout: float
) -> Tensor:
    """`kept_B2` scales the two branches, for stochastic depth.

    Every token is a query even so: picking them would need a copy of the bias for each image.
    """
    attention = block.attn
    qkv_bias = torch.cat([attention.q_bias, attention.k_bias, attention.v_bias])
    queries, keys, values = F.linear(block.norm1(tokens_BND), attention.qkv.weight, qkv_bias).chunk(3, 2)
    mixed_BND = _attend(queries, keys, values, attention.num_heads, bias_1ANN, dropout)
    if wanted_BM is not None:
        tokens_BND, mixed_BND = take(tokens_BND, wanted_BM), take(mixed_BND, wanted_BM)
    first, second = block.gamma_1, block.gamma_2
    if kept_B2 is not None:
        first, second = first * kept_B2[:, 0, None, None], second * kept_B2[:, 1, None, None]
    tokens_BND = torch.addcmul(tokens_BND, first, attention.proj(mixed_BND))
    return torch.addcmul(tokens_BND, second, block.mlp(block.norm2(tokens_BND)))


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int, bias_1ANN: Tensor | None = None, dropout: float = 0.0
) -> Tensor:
    queries, keys, values = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (queries, keys, values))
    return F.scaled_dot_product_attention(queries, keys, values, bias_1ANN, dropout).transpose(1, 2).flatten(2)
