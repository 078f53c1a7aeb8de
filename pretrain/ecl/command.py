"""`ovrl pretrain --method ecl`: settle the scenes and the preset, then explore."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import choose_preset, parse
from ovrl.runs.folders import preset_for_data, short_name, stage_input
from ovrl.runs.generated import generated_houses
from ovrl.scenes.datasets import HABITAT_SCENES, SceneFile, find_scenes, scene_stem
from ovrl.scenes.selection import Selection, select_scenes
from ovrl.scenes.splits import GIBSON_TINY_TRAIN, GIBSON_TINY_VAL

from .config import EclConfig

COMMAND = "pretrain --method ecl"
GIBSON_LABELLED = HABITAT_SCENES / "gibson_semantic"


def main(argv: list[str]) -> None:
    config, selection, name = resolve(argv)

    from ovrl.training.processes import launch

    from .training import train

    launch(train, config, selection, name, device=config.device, processes=config.devices)


def resolve(argv: list[str]) -> tuple[EclConfig, Selection, str]:
    """The full settings, the scenes, and the run's name."""
    given = parse(COMMAND, EclConfig, argv)
    preset = choose_preset(given.preset, *preset_for_data(given.scenes))
    config = parse(COMMAND, EclConfig, argv, preset, [parse(COMMAND, EclConfig, argv, preset).model])
    if config.representation.window > config.batch.rollout:
        raise OvrlError(f"representation.window is longer than batch.rollout, {config.batch.rollout}; shorten it.")
    words = ["ecl", config.model, *([config.explorer] if config.explorer != "e2cl" else [])]
    if config.labels not in ("simulator", "none"):
        detector = stage_input("finetune", Path(config.labels).expanduser(), preset, "LABELS")
        config.labels = str(detector.resolve())
        words += ["labels", short_name(detector)]

    if config.scenes is None and preset in ("paper", "custom") and not GIBSON_LABELLED.is_dir():
        raise OvrlError(
            f"ECL's paper explores Gibson's labelled scenes, and {GIBSON_LABELLED} is missing; put them there, "
            "give other scenes (such as HM3D with its semantics) as SCENES=, or use PRESET=demo."
        )
    config.scenes = config.scenes or (GIBSON_LABELLED if preset in ("paper", "custom") else generated_houses(preset))
    selection = select_scenes(_usable(config, config.scenes), config.scenes, set_aside=True)
    print(f"scenes: {config.scenes} ({len(selection.training)}, and {len(selection.held_out)} held out)", flush=True)
    return config, selection, "-".join([config.scenes.resolve().stem, *words])


def _usable(config: EclConfig, source: Path) -> list[SceneFile]:
    scenes = find_scenes(source)
    if any(scene.name in GIBSON_TINY_TRAIN for scene in scenes if _has_own_labels(scene)):
        splits = dict.fromkeys(GIBSON_TINY_TRAIN, "train") | dict.fromkeys(GIBSON_TINY_VAL, "val")
        scenes = [replace(scene, split=splits[scene.name]) for scene in scenes if scene.name in splits]
    if not config.needs_annotations:
        return scenes

    from ovrl.scenes.semantics import has_semantics

    labelled = [
        each for each in scenes if has_semantics(each.path) or (config.sim == "habitat" and _has_own_labels(each))
    ]
    if not labelled:
        fix = "add SIM=habitat, which reads those" if any(map(_has_own_labels, scenes)) else "annotate them"
        raise OvrlError(
            f"no scene in {source} has labels in HM3D's format; {fix}, "
            "or explore without: LABELS=none (or a detector) and --labelled.frames 0."
        )
    if len(labelled) < len(scenes):
        print(f"left out: {len(scenes) - len(labelled)} scenes without labels", flush=True)
    return labelled


def _has_own_labels(scene: SceneFile) -> bool:
    """In Gibson's or MP3D's format."""
    return scene.path.with_name(f"{scene_stem(scene.path)}_semantic.ply").is_file()
