import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ovrl import OvrlError
from ovrl.cli import main
from ovrl.runs.config import StageConfig, operational, parse, peek
from ovrl.runs.folders import inherited_preset, open_run, stage_input
from ovrl.runs.metrics import MetricsLog, read_metrics

ROOT = Path(__file__).parents[2]


@dataclass(kw_only=True)
class Inner:
    lr: float = 0.1
    name: str = "a"


@dataclass(kw_only=True)
class Config(StageConfig):
    inner: Inner = field(default_factory=Inner)
    workers: int = operational(1)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        b"inner:\n  lr: 0.0001\n",
        b"\xef\xbb\xbfinner:\r\n  lr: 1e-4\r\n",
        b"inner.lr: 1.0E-4 # rate",
        b'{"inner": {"lr": 1e-4}}',
        "inner:\r\n  lr: '1e-4'  # café\r\n".encode("utf-16"),
        b"---\ninner: {lr: .0001, name: a}\nout:\nseed: 0e0\n...\n",
    ],
)
def test_a_config_file_means_the_same_however_it_was_saved(saved):
    Path("my config.yaml").write_bytes(saved)
    config = parse("x", Config, ["--config", "my config.yaml", "--inner.name=b"], "demo")
    assert config == Config(preset="demo", inner=Inner(lr=1e-4, name="b"))


def test_flags_win_over_a_config_file_wherever_they_stand_and_peek_agrees():
    Path("a.yaml").write_bytes("seed: 5e8\r\nsim: habitat\r\nworkers: 1_000\r\n".encode("utf-16"))
    assert peek(["--config=a.yaml"], "sim") == "habitat" and peek(["--config=a.yaml"], "out") is None
    argv = ["--sim", "embedded", "--config", "a.yaml", "--out", "1e3"]
    assert parse("x", Config, argv) == Config(seed=500_000_000, workers=1000, out=Path("1e3"))
    assert peek(argv, "sim") == "embedded"


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2: seed is set twice"),
        (b"inner:\n\tlr: 1\n", "not valid YAML .*line 2"),
        (b"inner: {name: caf\xe9}", "not valid YAML"),
        (b"seed=1\n", "line 1: expected settings"),
        (b"inner: {l: 1}", r"inner.l \(in a.yaml\); did you mean inner.lr"),
        (b"seed: 1.5", "seed"),
        pytest.param(b"#" * (2 << 20), "over 1 MiB", id="large"),
    ],
)
def test_a_config_file_that_is_unclear_is_refused(saved, message):
    Path("a.yaml").write_bytes(saved)
    with pytest.raises(OvrlError, match=message):
        parse("x", Config, ["--config", "a.yaml"])


def test_the_same_settings_resume_and_changed_ones_are_refused_with_the_difference():
    with open_run("collect", Config(preset="demo"), "a", {"data": "1"}) as run:
        (run.folder / "work").touch()
    with open_run("collect", Config(preset="demo", workers=8), "a", {"data": "1"}) as run:
        assert (run.folder / "work").exists() and not run.finished
        with pytest.raises(OvrlError, match="another run is writing"), open_run("collect", Config(preset="demo"), "a"):
            pass
    with pytest.raises(OvrlError, match=r"inner.lr: 0.1 -> 0.2"):
        open_run("collect", Config(preset="demo", inner=Inner(lr=0.2)), "a", {"data": "1"}).__enter__()
    with pytest.raises(OvrlError, match="the data changed"):
        open_run("collect", Config(preset="demo"), "a", {"data": "2"}).__enter__()
    assert (run.folder / "work").exists()


def test_a_run_that_fails_at_once_leaves_nothing_and_a_users_folder_is_left_alone():
    with pytest.raises(OvrlError), open_run("collect", Config(preset="demo"), "a"):
        raise OvrlError("bad input")
    assert not list(Path().iterdir())
    Path("mine/empty").mkdir(parents=True)
    Path("mine/config.yaml").write_text("precious: true")
    with pytest.raises(OvrlError, match="not an ovrl run"):
        open_run("collect", Config(out=Path("mine")), "a").__enter__()
    assert Path("mine/config.yaml").read_text() == "precious: true" and Path("mine/empty").is_dir()


def test_the_default_input_is_the_latest_finished_output():
    with pytest.raises(OvrlError, match="run `make collect-hgsp`"):
        stage_input("collect", None, None, "DATA")
    for preset, name, finished in (("demo", "old", True), ("small", "new", True), ("demo", "unfinished", False)):
        with open_run("collect", Config(preset=preset), name) as run:
            time.sleep(0.02)  # file times are coarse
            run.finish(finished)
    latest = stage_input("collect", None, None, "DATA")
    assert (latest.name, inherited_preset(latest)[0]) == ("new", "small")
    assert stage_input("collect", None, "demo", "DATA").name == "old"
    with open_run("collect", Config(preset="demo"), "old"):
        pass
    assert stage_input("collect", None, None, "DATA").name == "old"


def test_metrics_gain_columns_and_forget_steps_after_the_checkpoint(tmp_path):
    log = MetricsLog(tmp_path)
    for step, values in ((1, {"loss": 3}), (2, {"loss": 2, "val": 1}), (3, {"loss": 9})):
        log.log(step, values)
    MetricsLog(tmp_path, resume_step=2).log(3, {"loss": 1})
    assert read_metrics(tmp_path) == [{"step": 1, "loss": 3}, {"step": 2, "loss": 2, "val": 1}, {"step": 3, "loss": 1}]


def test_help_loads_no_heavy_library():
    script = "import sys, ovrl.cli; ovrl.cli.main(['--help']); assert not {'torch', 'ray', 'numba'} & set(sys.modules)"
    assert (
        "finetune" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("colect", "no command 'colect'"),
        ("collect --scenes gone.glb", "gone.glb"),
        ("collect --scenes empty", "empty"),
        ("collect --preset paper", "HM3D"),
        ("collect --frame 10", "did you mean --frames?"),
        ("pretrain", "make collect-hgsp"),
        ("pretrain --data empty --model vit_huge", "vit_tiny"),
        ("pretrain --data empty", "empty"),
        ("finetune", "make pretrain"),
        ("finetune --model vit_small", "make pretrain MODEL=vit_small"),
        ("finetune --model vit_small --encoder empty", "brings its own model"),
        ("finetune --task pointnav", "imagenav"),
        ("finetune --encoder scratch --model vit_huge", "choose from vit_tiny"),
        ("finetune --encoder scratch --steps 0", "at least 1"),
        ("finetune --encoder scratch --scenes gone.glb", "gone.glb does not exist"),
        ("finetune --encoder scratch --preset paper", "get it from"),
        ("finetune --encoder scratch --config gone.yaml", "gone.yaml is not a file"),
        ("evaluate", "make finetune"),
        ("evaluate --run empty", "policy.safetensors does not exist"),
        ("evaluate --agent oracle", "add --task"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_nothing(command, message, capsys):
    Path("empty").mkdir()
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    error = capsys.readouterr().err
    assert stopped.value.code == 1 and error.count("\n") == 1 and message in error
    assert [path.name for path in Path().rglob("*")] == ["empty"]


def test_make_passes_paths_as_text_and_ignores_the_shells_variables():
    scenes = "it's my $(shell echo scan) é.glb"
    command = ["make", "-sC", ROOT, "-o", "install", "collect-hgsp", f"SCENES={scenes}", "OVRL=printf '[%s]'"]
    environment = {"PATH": "/usr/bin:/bin", "PRESET": "paper"}
    printed = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
    assert printed == f"[collect][--scenes][{scenes}]"
