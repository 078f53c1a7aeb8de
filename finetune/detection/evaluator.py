"""`ovrl evaluate` for a detector."""

from contextlib import ExitStack
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.models.detector import DETECTOR, load_detector
from ovrl.runs.folders import weights_hash
from ovrl.training.loop import run_once
from ovrl.training.processes import World

from ..evaluation.config import EvaluateConfig
from ..evaluation.results import REPORT_FILE, RESULTS_FILE, caveats, read_results, write_results
from ..reports.page import write_report
from .scoring import describe, open_splits, score


def evaluate(world: World, config: EvaluateConfig, name: str) -> None:
    assert config.run is not None and config.data is not None
    detector, splits = load_detector(config.run), open_splits(config.data)
    if unknown := {each for frames in splits.values() for each in frames.categories} - {*detector.spec.categories}:
        raise OvrlError(f"{config.run} does not know {', '.join(sorted(unknown))}; give frames with its categories.")
    digest, held_out = "-".join(frames.digest for frames in splits.values()), splits[""].scenes if "" in splits else []
    inputs = {"labelled frames": digest} | weights_hash("detector", config.run, DETECTOR.file)

    def work(folder: Path, stack: ExitStack) -> None:
        scores = score(detector.to(world.device), splits, world, folder)
        if world.is_main:
            about = {"task": "detection", "preset": config.preset, "run": str(Path(str(config.run)).resolve())}
            seen = sorted({*held_out} & {*detector.spec.scenes})
            write_results(folder, about | scores | {"data_hash": digest, "seen_by_detector": seen})
            write_report(folder / REPORT_FILE, {folder.name: folder})

    folder = run_once(world, "evaluate", config, name, inputs, work)
    if world.is_main:
        results = read_results(folder)
        files = f"results: {folder / RESULTS_FILE}", f"report: {folder / REPORT_FILE}"
        print(describe(results), *caveats(results), *files, sep="\n")
