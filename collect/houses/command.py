"""`ovrl houses`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, choose_preset, operational, parse, require_at_least, require_at_most
from ovrl.runs.folders import open_run
from ovrl.runs.progress import Progress

from ..pool import run_each
from .splits import (
    GENERATOR_VERSION,
    MOST_TRAINING_HOUSES,
    VALIDATION_HOUSES,
    Entry,
    training_entries,
    validation_entries,
)

SHEET_FILE = "contact-sheet.jpg"
HOUSES_ON_SHEET = 6


@dataclass(kw_only=True)
class HousesConfig(StageConfig):
    train: int = 400
    """Training houses. The seed picks them."""
    val: int = VALIDATION_HOUSES
    """Validation houses: the first so many of a fixed 20, whatever the seed."""
    workers: int | None = operational(None)
    """Processes. By default one for each core."""

    def check(self) -> None:
        require_at_least(self, train=0, val=0, seed=0, workers=0)
        require_at_most(self, train=MOST_TRAINING_HOUSES, val=VALIDATION_HOUSES)
        if not self.train + self.val:
            raise OvrlError("train and val are both 0, so there is nothing to write; raise one of them.")


def main(argv: list[str]) -> None:
    """Generate furnished houses with semantics and navmeshes, as an HM3D-style dataset."""
    given = parse("houses", HousesConfig, argv)
    given.check()
    config = parse("houses", HousesConfig, argv, choose_preset(given.preset, "demo", "none was asked for"))
    entries = validation_entries(config.val) + training_entries(config.train, config.seed)
    with open_run("houses", config, "houses", inputs={"house generator": str(GENERATOR_VERSION)}) as run:
        missing = [entry for entry in entries if not _is_whole(run.folder / entry.scene)]
        if missing or not run.finished:
            run.finish(False)
            _generate(run.folder, config, entries, missing)
            run.finish()
    print(f"{config.train} training and {config.val} validation houses are in {run.folder}")
    print(f"contact sheet: {run.folder / SHEET_FILE}")


def _is_whole(scene: Path) -> bool:
    return all(scene.with_suffix(suffix).is_file() for suffix in (".glb", ".navmesh", ".semantic.glb", ".semantic.txt"))


def _generate(root: Path, config: HousesConfig, entries: list[Entry], missing: list[Entry]) -> None:
    from ovrl.pictures import save_picture

    from .sheet import house_sheet
    from .writing import write_dataset_config

    write_dataset_config(root, sorted({entry.split for entry in entries}))
    with Progress("houses", len(entries), "houses", done=len(entries) - len(missing)) as progress:
        # The first is made here, so that the workers find the kernels compiled.
        for jobs, workers in ((missing[:1], 0), (missing[1:], config.workers)):
            for _ in run_each(partial(_write, root), jobs, workers):
                progress.advance()
    save_picture(root / SHEET_FILE, house_sheet(root, entries[:HOUSES_ON_SHEET], config.sim))


def _write(root: Path, entry: Entry) -> None:
    from .writing import write_house

    write_house(root / entry.folder, entry.seed)
