"""What each pixel shows, by the simulator's annotations or by a detector. Class 0 is the background.

Shapes: N frames, H x W pixels, P chosen pixels, C classes with the background, I labelled instances.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ovrl.errors import OvrlError
from ovrl.models.detector import Detector, load_detector
from ovrl.scenes.categories import class_of
from ovrl.sim.backend import Backend, Frames

PAST_EVERY_ID = 2**31 - 1
LEAST_CONFIDENCE = 0.5
MASK_THRESHOLD = 0.5


class Labels(NamedTuple):
    classes_NHW: Tensor
    confidences_NHW: Tensor

    def scores(self, pixels_NP: Tensor, classes: int) -> Tensor:
        """[N, P, C]: the confidence goes to the pixel's class, and the rest to the background."""
        pixels_NP = pixels_NP.expand(len(self.classes_NHW), -1)
        classes_NP1, confidences_NP1 = (each.flatten(1).gather(1, pixels_NP)[..., None] for each in self)
        scores_NPC = confidences_NP1.new_zeros(*pixels_NP.shape, classes)
        scores_NPC[..., :1] = 1 - confidences_NP1
        return scores_NPC.scatter_add_(2, classes_NP1, confidences_NP1)


class Labeller(Protocol):
    needs_semantic: bool

    def __call__(self, scenes: Sequence[Path], frames: Frames) -> Labels: ...


def open_labeller(source: str, categories: Sequence[str], backend: Backend, device: torch.device) -> Labeller:
    """`source` is "simulator", "none" or a detector's path."""
    if source == "simulator":
        return SimulatorLabels(backend, categories)
    return NoLabels() if source == "none" else DetectorLabels(load_detector(Path(source)).to(device), categories)


class NoLabels:
    needs_semantic = False

    def __call__(self, scenes: Sequence[Path], frames: Frames) -> Labels:
        zeros_NHW = frames.rgb.new_zeros(frames.rgb.shape[:3], dtype=torch.long)
        return Labels(zeros_NHW, zeros_NHW.float())


class SimulatorLabels:
    needs_semantic = True

    def __init__(self, backend: Backend, categories: Sequence[str]) -> None:
        self._backend, self._categories = backend, categories
        self._tables: dict[Path, Tensor] = {}

    def __call__(self, scenes: Sequence[Path], frames: Frames) -> Labels:
        assert frames.semantic is not None
        classes_NHW = self.classes(scenes, frames.semantic.flatten(1)).view_as(frames.semantic)
        return Labels(classes_NHW, torch.ones(1, device=classes_NHW.device).expand_as(classes_NHW))

    def classes(self, scenes: Sequence[Path], instances_NP: Tensor) -> Tensor:
        tables_NI2 = pad_sequence(list(map(self._table, scenes)), True, PAST_EVERY_ID).to(instances_NP.device)
        ids_NI, classes_NI = tables_NI2[..., 0].contiguous(), tables_NI2[..., 1].long()
        places_NP = torch.searchsorted(ids_NI, instances_NP.contiguous())
        return classes_NI.gather(1, places_NP) * (ids_NI.gather(1, places_NP) == instances_NP)

    def _table(self, scene: Path) -> Tensor:
        """[I, 2]: rising ids, and their classes."""
        if scene not in self._tables:
            classes = {key: class_of(label, self._categories) for key, label in self._backend.labels(scene).items()}
            rows = [*sorted(row for row in classes.items() if row[1]), (PAST_EVERY_ID, 0)]
            self._tables[scene] = torch.tensor(rows, dtype=torch.int32)
        return self._tables[scene]


class DetectorLabels:
    """Where masks overlap, the more confident one wins."""

    needs_semantic = False

    def __init__(self, detector: Detector, categories: Sequence[str]) -> None:
        known = [class_of(name, categories) for name in detector.spec.categories]
        if missing := [name for number, name in enumerate(categories, 1) if number not in known]:
            raise OvrlError(
                f"the detector does not know {', '.join(missing)}; train one on frames labelled with those "
                "(`make pretrain METHOD=ecl` with --categories), or give LABELS=simulator."
            )
        self._detector, self._classes = detector, torch.tensor([0, *known], device=detector.device)
        detector.keep_only(LEAST_CONFIDENCE)

    def __call__(self, scenes: Sequence[Path], frames: Frames) -> Labels:
        labels = NoLabels()(scenes, frames)
        for index, found in enumerate(self._detector.detect(frames.rgb)):
            if len(found["scores"]):
                covers_IHW = found["masks"][:, 0] > MASK_THRESHOLD
                confidences_HW, best_HW = (covers_IHW * found["scores"][:, None, None]).max(0)
                labels.classes_NHW[index] = self._classes[found["labels"]][best_HW] * (confidences_HW > 0)
                labels.confidences_NHW[index] = confidences_HW
        return labels
