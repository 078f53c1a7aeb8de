"""Which scenes are trained on, and which give the held-out frames."""

from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from ovrl.errors import OvrlError
from ovrl.scenes.datasets import HABITAT_SCENES, SceneFile
from ovrl.scenes.splits import GIBSON_TRAIN

HM3D_TRAIN = [f"{number:05d}" for number in range(800)]
EVALUATION_SPLITS = ("val", "minival", "test")
FEWEST_TO_SET_ASIDE = 5
"""With fewer scenes than this, one of them is too large a share to lose."""
SCENES_PER_HELD_OUT = 20


@dataclass(frozen=True)
class Selection:
    training: list[SceneFile]
    held_out: list[SceneFile]
    """Empty if the held-out frames are to come from the training scenes."""
    held_out_source: str
    missing: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """Of the names alone: a scene whose files change is rendered again."""
        return f"{name_hash(str([[scene.name for scene in part] for part in (self.training, self.held_out)])):016x}"


def select_scenes(found: list[SceneFile], source: Path, set_aside: bool) -> Selection:
    """Everything outside a dataset's validation and test splits is for training."""
    training = [scene for scene in found if scene.split not in EVALUATION_SPLITS]
    if not training:
        raise OvrlError(
            f"{source} holds only validation or test scenes, which must stay unseen; give training scenes as SCENES=."
        )
    if validation := _validation(found):
        return Selection(training, validation, "validation scenes")
    if not set_aside or len(training) < FEWEST_TO_SET_ASIDE:
        return Selection(training, [], "separate trajectories")
    aside = shuffled(training)[: max(len(training) // SCENES_PER_HELD_OUT, 1)][:16]
    return Selection([scene for scene in training if scene not in aside], aside, "scenes set aside")


def select_paper_scenes(found: list[SceneFile], source: Path = HABITAT_SCENES) -> Selection:
    """The paper's 872 training scenes, as far as they are there. None is ever set aside."""
    found = [scene for scene in found if scene.dataset in ("hm3d", "gibson")]
    wanted = {("hm3d", name) for name in HM3D_TRAIN} | {("gibson", name) for name in GIBSON_TRAIN}
    training = [scene for scene in found if scene.split == "train" and _listed_as(scene) in wanted]
    if not training:
        raise OvrlError(
            f"the paper preset needs the 800 HM3D and 72 Gibson training scenes, and {source} has none of them; "
            "request HM3D at aihabitat.org/datasets/hm3d and Gibson at github.com/StanfordVL/GibsonEnv "
            "(docs/data.md), or use PRESET=demo or PRESET=custom."
        )
    missing = sorted(wanted - {_listed_as(scene) for scene in training})
    validation = _validation(found)
    held_out_source = "validation scenes" if validation else "separate trajectories"
    return Selection(training, validation, held_out_source, [f"{dataset}/{name}" for dataset, name in missing])


def shuffled(scenes: list[SceneFile]) -> list[SceneFile]:
    """A fixed order that is unrelated to dataset and alphabet."""
    return sorted(scenes, key=lambda scene: name_hash(scene.name))


def name_hash(name: str) -> int:
    return xxhash.xxh64_intdigest(ascii(name).encode())


def _validation(found: list[SceneFile]) -> list[SceneFile]:
    return [scene for scene in found if scene.split in ("val", "minival")]


def _listed_as(scene: SceneFile) -> tuple[str, str]:
    return scene.dataset, scene.name[:5] if scene.dataset == "hm3d" else scene.name
