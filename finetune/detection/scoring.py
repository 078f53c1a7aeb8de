"""COCO's average precision for boxes and masks, by pycocotools, and pictures of what a detector finds."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ovrl.errors import OvrlError
from ovrl.mapping.labels import LEAST_CONFIDENCE, MASK_THRESHOLD
from ovrl.models.detector import Detector
from ovrl.pictures import contact_sheet, draw_objects, save_picture
from ovrl.runs.progress import Progress
from ovrl.shards.manifest import HELD_OUT, MANIFEST_NAME, SEEN
from ovrl.shards.objects import Record, decode_mask, encode_mask
from ovrl.training.processes import World

from ..evaluation.results import PICTURE_FILE
from ..evaluation.scores import DETECTION_SCORES
from .frames import LabelledFrames

SPLITS = {"train_": SEEN, "": HELD_OUT}
"""A prefix for each one's scores."""
AT_ONCE = 8
PICTURES, PICTURE_HEIGHT = 12, 192


def open_splits(folder: Path) -> dict[str, LabelledFrames]:
    """A run in very few scenes has no held-out ones."""
    found = {prefix: folder / name for prefix, name in SPLITS.items() if (folder / name / MANIFEST_NAME).exists()}
    if not found:
        raise OvrlError(f"{folder} has no {SEEN} or {HELD_OUT} to score on; give DATA= (--data) a finished ECL run.")
    return {prefix: LabelledFrames(path) for prefix, path in found.items()}


def score(detector: Detector, splits: dict[str, LabelledFrames], world: World, folder: Path) -> dict[str, Any]:
    """Scores as fractions, on the main process, which also draws the last split. Every process must call this."""
    results: dict[str, Any] = {}
    for prefix, frames in splits.items():
        found = [each for own in world.gather(_detect(detector, frames, world, SPLITS[prefix])) for each in own]
        if world.is_main:
            scores = average_precision([frames.objects(index) for index in range(len(frames))], found)
            results |= {prefix + name: value for name, value in (scores | {"frames": len(frames)}).items()}
    if world.is_main:
        _draw(frames, found, folder / PICTURE_FILE)
    return results


def describe(results: dict[str, Any]) -> str:
    lines = [f"{'':16}{'frames':>8}" + "".join(f"{title:>11}" for title in DETECTION_SCORES.values())]
    for prefix, name in SPLITS.items():
        if f"{prefix}frames" in results:
            cells = "".join(f"{100 * results[prefix + key]:11.1f}" for key in DETECTION_SCORES)
            lines.append(f"{name:16}{results[prefix + 'frames']:8,.0f}{cells}")
    return "\n".join(lines)


def average_precision(truths: list[list[Record]], found: list[list[Record]]) -> dict[str, Any]:
    """Both list each frame's objects. The means are over the categories that are present."""
    names = sorted({each["category"] for objects in truths for each in objects})
    scores: dict[str, Any] = {"by_category": {name: {} for name in names}}
    for kind, coco_kind in (("box", "bbox"), ("mask", "segm")):
        with redirect_stdout(io.StringIO()):
            evaluation = COCOeval(_as_coco(truths, names), _as_coco(found, names), coco_kind)
            evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
            evaluation.evaluate()
            evaluation.accumulate()
        overlap_by_category = evaluation.eval["precision"][..., 0, 0].mean(1)
        for key, values in ((f"{kind}_ap", overlap_by_category.mean(0)), (f"{kind}_ap50", overlap_by_category[0])):
            scores[key] = float(values.mean())
            for name, value in zip(names, values.tolist(), strict=True):
                scores["by_category"][name][key] = value
    return scores


def _as_coco(frames: list[list[Record]], names: list[str]) -> COCO:
    listed = ((image, each) for image, objects in enumerate(frames) for each in objects if each["category"] in names)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image, "height": 0, "width": 0} for image in range(len(frames))],
        "categories": [{"id": number} for number in range(len(names))],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": names.index(each["category"]),
                "bbox": [*each["box"][:2], *np.subtract(each["box"][2:], each["box"][:2]).tolist()],
                "segmentation": each["mask"],
                "area": float(coco_masks.area(each["mask"])),
                "score": each.get("score"),
                "iscrowd": 0,
            }
            for number, (image, each) in enumerate(listed, 1)  # COCOeval takes an id of 0 for no match
        ],
    }
    coco.createIndex()
    return coco


def _detect(detector: Detector, frames: LabelledFrames, world: World, name: str) -> list[list[Record]]:
    own, found = world.share(len(frames)), []
    with Progress(f"score {name}", len(own), "frames", quiet=not world.is_main) as progress:
        for start in range(0, len(own), AT_ONCE):
            for each in detector.detect([frames.frame(index) for index in own[start : start + AT_ONCE]]):
                masks = map(encode_mask, (each["masks"][:, 0] > MASK_THRESHOLD).cpu().numpy())
                rows = zip(*(each[key].tolist() for key in ("labels", "boxes", "scores")), masks, strict=True)
                names = detector.spec.categories
                found.append([{"category": names[n - 1], "box": b, "score": s, "mask": m} for n, b, s, m in rows])
                progress.advance()
    return found


def _draw(frames: LabelledFrames, found: list[list[Record]], path: Path) -> None:
    """Each frame's truth, then its confident detections."""
    pictures = []
    for index in np.unique(np.linspace(0, len(frames) - 1, PICTURES).astype(int)).tolist():
        true = [(each["category"], each) for each in frames.objects(index)]
        sure = [(f"{o['category']}: {o['score']:.2f}", o) for o in found[index] if o["score"] >= LEAST_CONFIDENCE]
        for captioned in (true, sure):
            objects = [(caption, each["box"], decode_mask(each["mask"])) for caption, each in captioned]
            pictures.append(draw_objects(frames.frame(index), objects, PICTURE_HEIGHT))
    save_picture(path, contact_sheet(pictures, 6))
