"""The objects in a labelled frame, as its `.json` lists them: a category, a box and a mask in COCO's run lengths.

Shapes: H x W pixels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

MOST_BLACK, LEAST_LABELLED = 0.05, 0.0025
LEAST_SPAN, LEAST_FILL = 0.05, 0.3

Record = dict[str, Any]


def find_objects(
    rgb_HWC: NDArray[np.uint8], instances_HW: NDArray[np.integer], classes_HW: NDArray[np.integer], names: Sequence[str]
) -> list[Record]:
    """Those large and whole enough to count. None in a frame that shows a hole in the scan, or next to no object."""
    is_labelled_HW = classes_HW > 0
    if is_labelled_HW.mean() <= LEAST_LABELLED or (rgb_HWC == 0).mean() >= MOST_BLACK:
        return []
    ids, firsts = np.unique(instances_HW[is_labelled_HW], return_index=True)
    objects = []
    for instance, number in zip(ids, classes_HW[is_labelled_HW][firsts], strict=True):
        mask = encode_mask(instances_HW == instance)
        left, top, width, height = map(int, coco_masks.toBbox(mask))
        is_large = min(height / mask["size"][0], width / mask["size"][1]) >= LEAST_SPAN
        if is_large and coco_masks.area(mask) >= LEAST_FILL * width * height:
            objects.append(
                {"category": names[number - 1], "box": [left, top, left + width, top + height], "mask": mask}
            )
    return objects


def encode_mask(mask_HW: NDArray[np.bool_]) -> Record:
    runs = coco_masks.encode(np.asfortranarray(mask_HW, np.uint8))
    return {"size": list(runs["size"]), "counts": runs["counts"].decode()}


def decode_mask(mask: Record) -> NDArray[np.uint8]:
    return coco_masks.decode(mask)
