"""Labelled shards as the frames and truths that a detector takes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.shards.images import decode_image
from ovrl.shards.index import open_dataset
from ovrl.shards.manifest import Manifest
from ovrl.shards.objects import decode_mask

Sample = tuple[NDArray[np.uint8], dict[str, NDArray]]


class LabelledFrames:
    def __init__(self, folder: Path) -> None:
        self.categories: list[str] = Manifest.load(folder).settings.get("categories", [])
        if not self.categories:
            raise OvrlError(f"{folder} holds frames without labels; give those of `make pretrain METHOD=ecl`.")
        dataset = open_dataset(folder)
        self._images, self.scenes, self.digest = dataset.train, dataset.scenes, dataset.digest

    def __len__(self) -> int:
        return len(self._images)

    def samples(self, indices: list[int]) -> list[Sample]:
        return [(self.frame(index), self._truth(self.objects(index))) for index in indices]

    def frame(self, index: int) -> NDArray[np.uint8]:
        """[H, W, 3]"""
        return decode_image(self._images, index).permute(1, 2, 0).numpy()

    def objects(self, index: int) -> list[dict[str, Any]]:
        return self._images.label(index)["objects"]

    def _truth(self, objects: list[dict[str, Any]]) -> dict[str, NDArray]:
        return {
            "boxes": np.array([each["box"] for each in objects], np.float32),
            "labels": np.array([self.categories.index(each["category"]) + 1 for each in objects]),
            "masks": np.stack([decode_mask(each["mask"]) for each in objects]),
        }
