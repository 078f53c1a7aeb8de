"""How a run is doing, on frames that stay the same throughout.

B images, L grid cells, D features.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ovrl.pictures import save_picture
from ovrl.training.devices import autocast

from .loader import Batch, split
from .method import Method

PICTURE_FILE = "reconstructions.png"
PICTURED_FRAMES = 8
RANKED_TOKENS = 4096


def collapse_gauges(grid_BLD: Tensor) -> dict[str, float]:
    """Both look only at what varies from image to image in one cell, so position embeddings cannot hide a collapse.

    The spread is the RMS length of that part of a unit feature: 0 when every image gives the same features, 1 at most.
    The rank is the number of directions that it uses: the exponential of the entropy of its singular values.
    """
    unit_BLD = F.normalize(grid_BLD.float(), dim=2)
    varying = (unit_BLD - unit_BLD.mean(0)).flatten(0, 1)
    sampled = varying[torch.linspace(0, len(varying) - 1, min(len(varying), RANKED_TOKENS)).long()]
    strengths = torch.linalg.svdvals(sampled.nan_to_num().cpu())
    return {
        "feature_spread": varying.square().sum(1).mean().sqrt().item(),
        "feature_rank": torch.special.entr(F.normalize(strengths, p=1, dim=0)).sum().exp().item(),
    }


@torch.no_grad()
def examine(method: Method, frames: Batch, is_held_out: bool, folder: Path) -> dict[str, float]:
    """Also draws the reconstructions, if the method has them."""
    parts = split(frames, method.micro_batch)
    method.eval()
    with torch.compiler.set_stance("force_eager"), autocast(method.device, method.precision):
        grid_BLD = torch.cat([method.encoder(method.normalise(part["image"])).grid_BLD for part in parts])
        values = {"held_out_loss": float(sum(map(method, parts)) / method.count(frames))} if is_held_out else {}
        values |= method.gauges(grid_BLD)
        picture = method.picture({name: value[:PICTURED_FRAMES] for name, value in frames.items()})
    method.train()
    if picture is not None:
        save_picture(folder / PICTURE_FILE, picture)
    return values | collapse_gauges(grid_BLD)
