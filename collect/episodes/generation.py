"""Sharing out the scenes, resuming, and saying what was made."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from ovrl.errors import OvrlError, abridged
from ovrl.files import content_hash
from ovrl.runs.folders import Run
from ovrl.runs.progress import Progress
from ovrl.scenes.datasets import SceneFile
from ovrl.scenes.reading import scene_key
from ovrl.scenes.selection import EVALUATION_SPLITS
from ovrl.scenes.semantics import semantic_paths
from ovrl.tasks.episodes import load_episodes

from ..pool import run_each
from .config import EpisodesConfig
from .layout import PARTS, Job, Output, SceneEpisodes

NAMES_SHOWN = 3


def generate(run: Run, config: EpisodesConfig, root: Path, scenes: list[SceneFile]) -> None:
    """Make what is missing or out of date. A scene that fails is named, and is tried again next time."""
    output, jobs = Output(run.folder), plan_jobs(config, root, scenes)
    failures: dict[str, str] = {}
    keys: dict[str, str] = {}
    for job in jobs:
        try:
            keys[job.scene.name] = _inputs_key(job, config)
        except OvrlError as error:
            failures[job.scene.name] = str(error)
    made = {name for name, key in keys.items() if output.is_made(name, key)}
    missing = [job for job in jobs if job.scene.name in keys and job.scene.name not in made]

    if (stale := output.files_of_others(made)) or missing:
        run.finish(False)
        for path in [*map(output.index, PARTS), *stale]:
            path.unlink(missing_ok=True)
    with Progress("episodes", len(keys), "scenes", done=len(made), quiet=not missing) as progress:
        for job, result in run_each(partial(_attempt, config=config), missing, config.workers):
            if isinstance(result, OvrlError):
                failures[job.scene.name] = str(result)
            elif not result.files:
                failures[job.scene.name] = f"no episode fits: {'; '.join(result.notes)}; give a larger scene."
            else:
                output.add(job.scene.name, keys[job.scene.name], result)
                made.add(job.scene.name)
            progress.advance()
    if not made:
        name, cause = min(failures.items())
        raise OvrlError(f"{name}{f' (the first of {len(failures)} failures)' if len(failures) > 1 else ''}: {cause}")
    _index_and_report(output, sorted(made), root, config)
    for name, cause in sorted(failures.items()):
        print(f"FAILED {name}: {cause}")
    run.finish()
    print(f"episodes: {run.folder}")


def plan_jobs(config: EpisodesConfig, root: Path, scenes: list[SceneFile]) -> list[Job]:
    """Held-out scenes get validation episodes and the rest training ones. With none held out, all get both."""
    shared = not any(scene.split in EVALUATION_SPLITS for scene in scenes)
    if shared and config.validation:
        print("No scene is in a val/ folder, so training and validation episodes share the scenes.")
    jobs = []
    for scene in scenes:
        splits = ("train", "val") if shared else ("val",) if scene.split in EVALUATION_SPLITS else ("train",)
        counts = {part: config.validation if part.split == "val" else getattr(config, part.kind) for part in PARTS}
        if counts := {part: count for part, count in counts.items() if count and part.split in splits}:
            jobs.append(Job(scene, scene.path.relative_to(root).as_posix(), counts))
    if not jobs:
        raise OvrlError(f"the scenes in {root} are all of a split whose counts are 0; raise one.")
    return jobs


def _inputs_key(job: Job, config: EpisodesConfig) -> str:
    scene = job.scene.path
    side_files = [path for path in (scene.with_suffix(".navmesh"), *semantic_paths(scene)) if path.is_file()]
    return " ".join([job.scene_id, scene_key(scene, config.up), content_hash(*side_files), *map(str, job.counts)])


def _attempt(job: Job, config: EpisodesConfig) -> SceneEpisodes | OvrlError:
    from .making import make_scene_episodes  # only workers need torch and numba

    try:
        return make_scene_episodes(job, config)
    except OvrlError as error:
        return error


def _index_and_report(output: Output, names: list[str], root: Path, config: EpisodesConfig) -> None:
    receipts = {name: output.receipt(name) for name in names}
    noted: dict[str, list[str]] = defaultdict(list)
    episodes: Counter[str] = Counter()
    scenes: Counter[str] = Counter()
    for name, receipt in receipts.items():
        episodes.update(receipt["counts"])
        scenes.update(list(receipt["counts"]))
        for note in receipt["notes"]:
            noted[note].append(name)
    for note, where in noted.items():
        print(f"{abridged(where, NAMES_SHOWN)}: {note}")
    for part in (part for part in PARTS if episodes[str(part)]):
        output.write_index(part, root, config.up)
        line = f"{part!s:21}{episodes[str(part)]:>9,} in {scenes[str(part)]:,} scene{'s' * (scenes[str(part)] > 1)}"
        if part.split == "val":
            line += f", digest {load_episodes(output.index(part)).digest}"
        elif part.kind == "demonstrations":
            steps, failed = (sum(each[fact] for each in receipts.values()) for fact in ("steps", "failed_searches"))
            line += f", scripted, {steps:,} steps; failed searches left out: {failed:,}"
        print(line)
