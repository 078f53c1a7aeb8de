"""Making a dataset, or whatever an earlier run left undone."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.files import remove_partial_files
from ovrl.pictures import save_picture
from ovrl.runs.config import plain
from ovrl.runs.folders import Run
from ovrl.runs.metrics import METRICS_FILE, MetricsLog
from ovrl.runs.progress import Progress
from ovrl.scenes.selection import Selection
from ovrl.shards.manifest import MANIFEST_NAME, Manifest
from ovrl.shards.preview import SHEET_NAME, dataset_sheet
from ovrl.sim.backend import IMAGENAV_BODY

from .collector import Setup
from .config import CollectConfig
from .plan import Job, Plan
from .receipts import Failure, Outcome, Receipt, Receipts
from .workers import OwnProcess, RayWorkers, start_workers

MOST_BLANK_SHARE = 0.5
FEWEST_FRAMES_TO_JUDGE = 8
TAR_BYTES_PER_FRAME = 2500
SETTINGS = ("preset", "sim", "device", "seed", "up", "size", "hfov", "quality")


def make_dataset(run: Run, config: CollectConfig, selection: Selection) -> Manifest:
    scenes = len(selection.training)
    plan = Plan(selection, config.training_total(scenes), config.held_out_total(scenes))
    receipts = Receipts(run.folder, config.up)
    done: dict[Job, Receipt] = {}
    failed: dict[str, str] = {}
    blank: dict[str, str] = {}
    with ExitStack() as stack:
        stack.callback(remove_partial_files, run.folder)
        workers: OwnProcess | RayWorkers | None = None
        while jobs := plan.next_round(failed):
            done |= receipts.recall(jobs)
            if to_do := [job for job in jobs if job not in done]:
                check_space(run, config, sum(job.frames for job in to_do))
                run.finish(False)
                (run.folder / MANIFEST_NAME).unlink(missing_ok=True)
                setup = Setup(config, run.folder.resolve(), to_do[0].path)
                workers = workers or stack.enter_context(start_workers(setup, len(to_do)))
                for job, outcome in _run_with_progress(workers, to_do, plan, run.folder):
                    if isinstance(outcome, Failure):
                        if outcome.unloadable and any(other.scene == job.scene for other in done):
                            # The machine is at fault, and failing scene after scene would delete sound shards.
                            raise OvrlError(f"{job.scene} was rendered before, but now fails: {outcome.reason}")
                        failed[job.scene] = outcome.reason
                    else:
                        receipts.keep(outcome)
                        done[job] = outcome
            blank |= _mostly_blank([done[job] for job in plan.jobs if job.scene not in failed])
            failed |= blank

    if not plan.jobs:
        receipts.remove(job.name for job in done if job.scene in blank)
        (run.folder / METRICS_FILE).unlink(missing_ok=True)  # so that a folder with no shards is withdrawn
        scene = selection.training[0].name
        others = f"none of the {scenes} training scenes can be used; the first is " if scenes > 1 else "cannot use "
        raise OvrlError(f"{others}{scene}: {failed[scene]}")
    receipts.remove(receipts.shard_names() - {job.name for job in plan.jobs})
    manifest = describe(config, selection, plan, done, failed)
    save_picture(run.folder / SHEET_NAME, dataset_sheet(run.folder, manifest))
    manifest.save(run.folder)
    run.finish()
    return manifest


def check_space(run: Run, config: CollectConfig, frames: int) -> None:
    bytes_per_pixel = 0.15 * (50 / (125 - config.quality)) ** 2  # a textured room; it rises steeply with quality
    needed = frames * (bytes_per_pixel * config.size**2 + TAR_BYTES_PER_FRAME)
    if needed > (free := shutil.disk_usage(run.folder).free):
        raise OvrlError(
            f"{frames:,} frames need about {needed / 1e6:,.0f} MB, but {run.folder} has {free / 1e6:,.0f} MB free; "
            "free some space, or give --out on another disk."
        )


def _run_with_progress(
    workers: OwnProcess | RayWorkers, jobs: list[Job], plan: Plan, folder: Path
) -> Iterator[tuple[Job, Outcome]]:
    total = sum(job.frames for job in plan.jobs)
    frames = before = total - sum(job.frames for job in jobs)
    metrics, started = MetricsLog(folder, resume_step=before), time.monotonic()
    with Progress("collect", total, "frames", before) as progress:
        for finished, (job, outcome) in enumerate(workers.run(jobs), start=1):
            yield job, outcome
            if isinstance(outcome, Receipt):
                frames += job.frames
                rate = (frames - before) / (time.monotonic() - started)
                metrics.log(frames, {"frames_per_second": rate, "blank_share": outcome.shard.blank_frames / job.frames})
            elif any(other.scene != job.scene for other in plan.jobs):  # else the run's error says it
                print(f"skipping {job.scene}: {outcome.reason}", flush=True)
            if finished >= min(workers.count, len(jobs)):  # one worker's first shard would make the ETA far too long
                progress.advance(frames - progress.done)


def _mostly_blank(receipts: list[Receipt]) -> dict[str, str]:
    frames, blank = Counter[str](), Counter[str]()
    for receipt in receipts:
        frames.update(receipt.shard.scenes)
        blank.update(dict.fromkeys(receipt.shard.scenes, receipt.shard.blank_frames))
    return {
        scene: f"{blank[scene]:,} of its {count:,} frames are blank; check its textures with `ovrl inspect`, and --up."
        for scene, count in frames.items()
        if count >= FEWEST_FRAMES_TO_JUDGE and blank[scene] > MOST_BLANK_SHARE * count
    }


def describe(
    config: CollectConfig, selection: Selection, plan: Plan, done: dict[Job, Receipt], failed: dict[str, str]
) -> Manifest:
    jobs = sorted(plan.jobs, key=lambda job: job.name)
    shortened: dict[str, float] = {}
    for job in jobs:
        if distance := done[job].shortened_to:
            shortened[job.scene] = min(distance, shortened.get(job.scene, distance))
    whole = not selection.missing and not any(scene.name in failed for scene in selection.training)
    held_out = [done[job].shard for job in jobs if job.held_out]
    return Manifest(
        name="HGSP" if config.preset == "paper" and config.is_paper_recipe and whole else "frames",
        settings={name: plain(getattr(config, name)) for name in SETTINGS}
        | {
            "sim_version": ", ".join(sorted({done[job].simulator_version for job in jobs})),
            "eye_height": IMAGENAV_BODY.eye_height,
        },
        shards=[done[job].shard for job in jobs if not job.held_out],
        held_out=held_out,
        held_out_source=plan.held_out_source if held_out else None,
        scene_files={job.scene: str(job.path) for job in jobs},
        shortened_scenes=shortened,
        failed_scenes=dict(sorted(failed.items())),
        missing_scenes=selection.missing,
    )
