"""`ovrl episodes`."""

from dataclasses import replace

from ovrl.errors import OvrlError
from ovrl.runs.config import choose_preset, parse
from ovrl.runs.folders import inherited_preset, open_run
from ovrl.runs.generated import generated_houses
from ovrl.scenes.datasets import find_scenes

from .config import EpisodesConfig


def main(argv: list[str]) -> None:
    """Generate ImageNav and ObjectNav episodes, and scripted demonstrations, for any scenes."""
    given = parse("episodes", EpisodesConfig, argv)
    given.check()
    if given.scenes is None:
        preset = choose_preset(given.preset, "demo", "no scenes were given")
        if preset not in ("demo", "small"):
            raise OvrlError(f"preset {preset} has no generated houses; give SCENES= (--scenes), or use demo or small.")
        root = generated_houses(preset)
        scenes = find_scenes(root)
    else:
        root = given.scenes
        scenes = find_scenes(root)
        preset = choose_preset(given.preset, *inherited_preset(root))
    config = replace(parse("episodes", EpisodesConfig, argv, preset), scenes=root)

    from .generation import generate

    with open_run("episodes", config, root.resolve().stem) as run:
        generate(run, config, root if root.is_dir() else root.parent, scenes)
