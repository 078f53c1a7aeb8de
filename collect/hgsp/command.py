"""`ovrl collect`."""

from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError, abridged
from ovrl.runs.config import Preset, choose_preset, parse
from ovrl.runs.folders import open_run, preset_for_data
from ovrl.runs.generated import generated_houses
from ovrl.scenes.datasets import find_scenes, paper_scenes
from ovrl.scenes.selection import Selection, select_paper_scenes, select_scenes
from ovrl.shards.manifest import MANIFEST_NAME, Manifest

from ..cluster import cluster_address
from .config import HGSP_SCENES, CollectConfig

NAMES_SHOWN = 12


def main(argv: list[str]) -> None:
    """Render frames along shortest paths in scenes, as WebDataset shards."""
    given = parse("collect", CollectConfig, argv)
    given.check()
    preset = choose_preset(given.preset, *preset_for_data(given.scenes))
    config = parse("collect", CollectConfig, argv, preset)
    selection, name = _select(config, preset)
    if selection.missing:
        print(
            f"warning: {len(selection.missing)} of the paper's {HGSP_SCENES} scenes are missing, so this is not HGSP: "
            f"{abridged(selection.missing, NAMES_SHOWN)} (all are listed in {MANIFEST_NAME})"
        )
    config = _with_device(config)
    from .dataset import make_dataset

    name += "" if config.sim == "embedded" else f"-{config.sim}"
    with open_run("collect", config, name, inputs={"list of scenes": selection.digest}) as run:
        scenes = len(selection.training)
        print(
            f"{config.training_total(scenes):,} frames of {config.size} px from {_scenes(scenes)}, "
            f"on {config.device}, into {run.folder}",
            flush=True,
        )
        _print_summary(make_dataset(run, config, selection), run.folder)


def _select(config: CollectConfig, preset: Preset) -> tuple[Selection, str]:
    """The scenes, and a name for the run."""
    if config.scenes is None and preset == "paper":
        return select_paper_scenes(paper_scenes()), "hgsp"
    if config.scenes is None and preset == "custom":
        raise OvrlError("the custom preset is for your own scans; give a file or folder as SCENES= (--scenes).")
    source = config.scenes or generated_houses(preset)
    found = find_scenes(source)
    if preset == "paper":
        return select_paper_scenes(found, source), source.resolve().stem
    return select_scenes(found, source, set_aside=config.held_out_frames != 0), source.resolve().stem


def _with_device(config: CollectConfig) -> CollectConfig:
    if config.device == "cpu" or (config.device == "cuda" and cluster_address() and config.workers != 0):
        return config
    from ovrl.training.devices import choose_device

    return replace(config, device="cuda" if choose_device(config.device) == "cuda" else "cpu")


def _print_summary(manifest: Manifest, folder: Path) -> None:
    from ovrl.shards.preview import SHEET_NAME

    blank = sum(shard.blank_frames for shard in manifest.shards)
    print(
        f"{'HGSP' if manifest.name == 'HGSP' else 'done'}: {manifest.frames:,} frames ({blank:,} blank) "
        f"from {_scenes(len(manifest.scenes))}, {sum(shard.bytes for shard in manifest.shards) / 1e6:,.1f} MB"
    )
    if manifest.held_out:
        print(f"held out: {manifest.held_out_frames:,} more frames, from {manifest.held_out_source}")
    if manifest.shortened_scenes:
        names = abridged(list(manifest.shortened_scenes), NAMES_SHOWN)
        print(f"too small for the paper's paths, so given shorter ones: {names}")
    if manifest.failed_scenes:
        print(f"{_scenes(len(manifest.failed_scenes))} failed, and the others made up the frames:")
        for scene, reason in manifest.failed_scenes.items():
            print(f"  {scene}: {reason}")
    print(f"contact sheet: {folder / SHEET_NAME}")


def _scenes(count: int) -> str:
    return f"{count:,} scene{'s' * (count != 1)}"
