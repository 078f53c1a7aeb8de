"""Labelled shards as the frames and truths that a detector takes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.models.detector import Instances
from ovrl.shards.images import decode_image
from ovrl.shards.index import open_dataset
from ovrl.shards.manifest import Manifest
from ovrl.shards.objects import decode_mask


class LabelledFrames(torch.utils.data.Dataset):
    def __init__(self, folder: Path) -> None:
        self.categories: list[str] = Manifest.load(folder).settings.get("categories", [])
        if not self.categories:
            raise OvrlError(f"{folder} holds frames without labels; give those of `make pretrain METHOD=ecl`.")
        dataset = open_dataset(folder)
        self._images, self.scenes, self.digest = dataset.train, dataset.scenes, dataset.digest

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> tuple[Tensor, Instances]:
        objects = self.objects(index)
        truth = {
            "boxes": torch.tensor([each["box"] for each in objects], dtype=torch.float32),
            "labels": torch.tensor([self.categories.index(each["category"]) + 1 for each in objects]),
            "masks": torch.from_numpy(np.stack([decode_mask(each["mask"]) for each in objects])),
        }
        return self.frame(index), truth

    def frame(self, index: int) -> Tensor:
        """uint8 [H, W, 3]"""
        return decode_image(self._images, index).permute(1, 2, 0)

    def objects(self, index: int) -> list[dict[str, Any]]:
        return self._images.label(index)["objects"]
