"""Every stage against every fault. To cover another stage, add a row to STAGES."""

import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache, partial

import psutil
import pytest

from ovrl.runs.folders import is_finished
from ovrl.runs.metrics import read_metrics
from ovrl.shards.index import open_dataset
from ovrl.training.checkpoints import load_checkpoint
from tests.ecl.conftest import TINY
from tests.faults.running import close_output, exhaust_memory, fill_disk, run, running, send

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Stage:
    command: str
    """`{name}` stands for the output of that row."""
    label: str
    """How the label of its main progress bar starts. It must advance at least once more after half-way."""
    to_lower: str
    """An option that the message on too little memory must name."""
    is_trainer: bool = False
    is_exact: bool = True
    """Whether a resumed run writes the same bytes."""


AGENT = (
    "--preset demo --episodes {episodes} --precision fp32 --agent.image_size 32 --agent.camera_height 32 "
    "--agent.compression_size 64 --agent.visual_size 32 --agent.hidden_size 32 --batch.environments 4 "
    "--batch.rollout 8 --steps 192"
)
STAGES = {
    "houses": Stage("houses --train 2 --val 2 --workers 0", "houses", "--workers"),
    "episodes": Stage(
        "episodes --scenes {houses} --imagenav 8 --objectnav 4 --demonstrations 2 --validation 4 --workers 0",
        "episodes",
        "--workers",
    ),
    "collect": Stage(
        "collect --scenes {houses} --frames 512 --size 32 --device cpu --workers 0", "collect", "--workers"
    ),
    "pretrain": Stage(
        "pretrain --data {collect} --image_size 32 --batch_size 16 --steps 8 --held_out_frames 8 --device cpu",
        "pretrain",
        "--micro_batch",
        is_trainer=True,
    ),
    "cloning": Stage(
        f"finetune --encoder {{pretrain}} {AGENT} --device cpu", "finetune", "--batch.frames_at_once", is_trainer=True
    ),
    "ppo": Stage(
        f"finetune --task imagenav --encoder {{pretrain}} {AGENT} --device cpu",
        "finetune",
        "--batch.frames_at_once",
        is_trainer=True,
        is_exact=False,
    ),
    "evaluate": Stage(
        "evaluate --run {ppo} --environments 1 --baselines false --videos 1 --device cpu", "evaluate", "--environments"
    ),
    "ecl": Stage(
        f"{TINY['ecl']} --scenes {{houses}} --precision fp32 --device cpu",
        "pretrain",
        "--batch.frames_at_once",
        is_trainer=True,
        is_exact=False,
    ),
    "detection": Stage(
        f"{TINY['detection']} --encoder {{ecl}} --device cpu", "finetune", "--frames_at_once", is_trainer=True
    ),
    "modular": Stage(
        f"{TINY['modular']} --steps 80 --encoder {{ecl}} --labels simulator --episodes {{episodes}} --device cpu",
        "finetune",
        "--batch.frames_at_once",
        is_trainer=True,
        is_exact=False,
    ),
}


@dataclass(frozen=True)
class Fault:
    strike: object
    statuses: set[int]
    words: str | None
    """In its one line, or None if there can be no message."""
    lets_trainers_save: bool = False


FAULTS = {
    "ctrl-c": Fault(partial(send, signal.SIGINT), {130, 143}, "same command to resume", lets_trainers_save=True),
    "sigterm": Fault(partial(send, signal.SIGTERM), {143}, "same command to resume", lets_trainers_save=True),
    "kill-9": Fault(partial(send, signal.SIGKILL), {-9}, None),
    "full-disk": Fault(fill_disk, {1}, "free some space"),
    "memory": Fault(exhaust_memory, {1}, "ran out of memory"),
    "closed-pipe": Fault(close_output, {141, 143}, "to resume", lets_trainers_save=True),
}
AWKWARD = "l'été [1] à 100%"
OUT = f"out of {AWKWARD}"
NOT_RESULTS = ("config.yaml", "metrics.csv", "checkpoint.pt", ".lock")


def results(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in NOT_RESULTS)
    named = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    # ECL ends a shard at every checkpoint, so their number varies. Their frames are counted instead.
    return {name: content for name, content in named.items() if not name.startswith("labelled/train/0")}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


class Bench:
    """Every path has spaces and accents, and every input is read-only."""

    def __init__(self, root):
        self.root, self.inputs = root, {}
        self.undisturbed = cache(self._undisturbed)

    def __getitem__(self, name):
        return self.undisturbed(name)[0]

    def place(self, name):
        (self.root / name).mkdir()
        return self.root / name

    def arguments(self, stage, *more):
        return [*(word.format_map(self) for word in stage.command.split()), *more, "--out", OUT]

    def _undisturbed(self, name):
        stage = STAGES[name]
        outcome = run(self.arguments(stage), folder := self.place(name), stage.label)
        assert (outcome.status, outcome.errors) == (0, "")
        self.inputs[folder / OUT] = stamps(folder / OUT)  # which show a write even by root, whom modes do not stop
        for path in self.inputs[folder / OUT]:
            path.chmod(0o555)
        return folder / OUT, outcome.work

    def check_result(self, name, out):
        made, expected = results(out), results(self[name])
        assert is_finished(out) and made.keys() == expected.keys()
        if name == "ecl":
            assert len(open_dataset(out / "labelled/train").train) == 12
        assert not STAGES[name].is_exact or [file for file in made if made[file] != expected[file]] == []
        assert {folder: stamps(folder) for folder in self.inputs} == self.inputs


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("fault_name", FAULTS)
@pytest.mark.parametrize("name", STAGES)
def test_a_fault_is_one_line_and_the_same_command_does_only_what_is_left(bench, name, fault_name):
    stage, fault, folder = STAGES[name], FAULTS[fault_name], bench.place(f"{name}-{fault_name}")
    every_step = ["--checkpoint_minutes", "0"] if stage.is_trainer and not fault.lets_trainers_save else []
    struck = run(bench.arguments(stage, *every_step), folder, stage.label, fault.strike)
    assert struck.status in fault.statuses and struck.work_before_fault > 0, struck.errors
    if fault.words:
        assert struck.errors.count("\n") == 1 and fault.words in struck.errors, struck.errors
        assert fault_name != "memory" or stage.to_lower in struck.errors
        assert not list(folder.rglob("*.partial"))

    resumed = run(bench.arguments(stage), folder, stage.label)
    assert (resumed.status, resumed.errors) == (0, "")
    assert resumed.work <= bench.undisturbed(name)[1] - struck.work_before_fault
    bench.check_result(name, folder / OUT)


@pytest.mark.parametrize("name", STAGES)
def test_a_second_run_in_the_folder_is_refused_and_the_first_is_unharmed(bench, name):
    arguments, folder = bench.arguments(STAGES[name]), bench.place(f"{name}-twice")
    with running(arguments, folder, STAGES[name].label, partial(send, signal.SIGSTOP)) as first:
        while psutil.Process(first.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.05)
        second = run(arguments, folder)
        os.killpg(first.pid, signal.SIGCONT)
    assert second.status == 1 and second.errors.count("\n") == 1 and "another run is writing" in second.errors
    assert (first.status, first.errors) == (0, "")
    bench.check_result(name, folder / OUT)


@pytest.mark.parametrize("fault_name", ["ctrl-c", "sigterm", "kill-9"])
@pytest.mark.parametrize("name", ["houses", "collect"])
def test_workers_stop_with_their_command_and_add_nothing_to_its_line(bench, name, fault_name):
    """A process pool, and Ray. Only a terminal's Ctrl-C reaches the workers too."""
    stage, fault, folder = STAGES[name], FAULTS[fault_name], bench.place(f"{name}-workers-{fault_name}")
    strike = fault.strike if fault_name == "ctrl-c" else partial(signal.raise_signal, *fault.strike.args)
    # The outcome is complete only once every process that shares the command's stderr has ended.
    struck = run(bench.arguments(stage, "--workers", "2"), folder, stage.label, strike)
    assert struck.status in fault.statuses, struck.errors
    assert not fault.words or (struck.errors.count("\n") == 1 and fault.words in struck.errors), struck.errors
    assert run(bench.arguments(stage), folder).status == 0
    bench.check_result(name, folder / OUT)


def test_a_full_disk_in_one_of_two_processes_is_one_line(bench):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))  # less than a checkpoint

    command = [sys.executable, "-m", "ovrl", *bench.arguments(STAGES["cloning"], "--devices", "2")]
    done = subprocess.run(command, cwd=bench.place("two"), preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "checkpoint.pt (File too large)" in done.stderr


@pytest.mark.parametrize(("stop", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_stage_that_another_command_started_saves_before_both_stop(bench, stop, number):
    """As the stages of a study are started."""
    folder = bench.place(f"nested-{number}")
    script = "import sys; from ovrl.runs.generated import run_stage; run_stage(sys.argv[1:])"
    stage = [sys.executable, "-m", "ovrl", *bench.arguments(STAGES["cloning"], "--steps", "1e9")]
    options = {"cwd": folder, "process_group": 0, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, *stage], **options) as parent:
        while not read_metrics(folder / OUT):
            assert parent.poll() is None, parent.stderr.read()
            time.sleep(0.05)
        stop(parent.pid, number)
        assert (parent.wait(), parent.stderr.read().count("\n")) == (143, 1)
    assert load_checkpoint(folder / OUT)["counters"]["updates"] == len(read_metrics(folder / OUT))


def test_runs_started_together_share_the_episodes_that_both_need(bench):
    folder, scene = bench.place("together"), str(min(bench["houses"].glob("val/*/???????????.glb")))
    oracle = ["evaluate", "--agent=oracle", "--task=imagenav", "--preset=demo", "--limit=1", f"--scenes={scene}"]
    with running([*oracle, "--out=a"], folder) as first, running([*oracle, "--out=b"], folder) as second:
        pass
    assert [(each.status, each.errors) for each in (first, second)] == [(0, "")] * 2
