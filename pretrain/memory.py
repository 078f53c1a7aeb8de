"""The micro-batch that fits, from the activations that a forward pass keeps for each image."""

import torch
from torch import Tensor

from ovrl.training.devices import autocast

from .loader import Batch
from .method import Method

# Larger micro-batches are no faster on a CPU, and a fixed budget gives every machine the same sums.
CPU_ACTIVATION_BYTES = 1 << 30
# The rest is for a block's temporaries, fragmentation and the loader.
USABLE_SHARE = 0.7
COPIES_OF_WEIGHTS = 5  # gradients, DDP's buckets, Adam's two moments, and bf16 casts


def fit_micro_batch(method: Method, sample: Batch, share: int) -> int:
    """Call this before compiling, which keeps less. A size that divides the share saves compiling a second shape."""
    per_image = _kept_bytes(method, sample, 3) - _kept_bytes(method, sample, 2)
    budget = CPU_ACTIVATION_BYTES
    if method.device.type == "cuda":
        torch.cuda.empty_cache()
        weights = sum(weight.nbytes for weight in method.parameters() if weight.requires_grad)
        batches = 4 * share * sum(value[0].nbytes for value in sample.values())
        budget = int(USABLE_SHARE * (torch.cuda.mem_get_info(method.device)[0] - COPIES_OF_WEIGHTS * weights - batches))
    most = min(share, max(1, budget // per_image))
    return next((count for count in range(most, most // 2, -1) if share % count == 0), most)


def _kept_bytes(method: Method, sample: Batch, images: int) -> int:
    storages = {}

    def note(tensor: Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    batch = {name: torch.cat([value[:1]] * images) for name, value in sample.items()}
    with (
        torch.autograd.graph.saved_tensors_hooks(note, lambda packed: packed),
        autocast(method.device, method.precision),
    ):
        method.eval()(batch)
    method.train()
    return sum(storage.nbytes() for storage in storages.values())
