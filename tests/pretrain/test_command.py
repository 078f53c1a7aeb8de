import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import ovrl
from ovrl.errors import OvrlError
from ovrl.runs.metrics import read_metrics
from ovrl.training.checkpoints import load_checkpoint
from ovrl.training.preemption import Preempted
from ovrl_pretrain import probe_command
from ovrl_pretrain.command import main
from ovrl_pretrain.method import Method

STEPS = 14  # of 16 images, so six make an epoch


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(data, out, *more, steps=STEPS):
    sizes = ["--image_size=32", "--batch_size=16", f"--steps={steps}", "--held_out_frames=8"]
    sizes += ["--dino.batch_norm=false"]  # which would tie a result to its micro-batch
    return [f"--data={data}", f"--out={out}", "--preset=demo", "--device=cpu", *sizes, *more]


def before_step(monkeypatch, step, act):
    original = Method.training_step

    def training_step(self, batch, index):
        if self.steps_done == step:
            act(self)
        return original(self, batch, index)

    monkeypatch.setattr(Method, "training_step", training_step)


def stop_at(step, monkeypatch, arguments):
    with monkeypatch.context() as patch, pytest.raises(Preempted):
        before_step(patch, step, lambda _: os.kill(os.getpid(), signal.SIGTERM))
        main(arguments)


def losses(folder):
    return [row["loss"] for row in read_metrics(folder)]


def assert_same_weights(first, second):
    torch.testing.assert_close(load_checkpoint(first)["model"], load_checkpoint(second)["model"], rtol=0, atol=0)


def test_mae_learns_and_leaves_an_encoder(shards, tmp_path, capsys):
    arguments = [f"--data={shards}", "--preset=demo", "--image_size=32", "--steps=40", "--batch_size=32"]
    main(arguments)
    folder = tmp_path / "runs/demo/pretrain/walks-mae-vit_tiny"
    first, *_, last = read_metrics(folder)
    assert last["loss"] < 0.7 * first["loss"] and last["held_out_loss"] < 0.7 * first["held_out_loss"]
    assert {"images_per_second", "seconds_data", "seconds_model", "seconds_optimiser", "feature_rank"} <= last.keys()
    assert Image.open(folder / "reconstructions.png").height > 3 * 128
    encoder = ovrl.load_encoder(folder, image_size=64)
    assert encoder(torch.zeros(2, 48, 64, 3, dtype=torch.uint8)).shape == (2, 64, 96)
    assert encoder.description.scenes == ["scene0", "scene1", "scene2"]

    written = (folder / "encoder.safetensors").stat().st_mtime_ns
    main(arguments)
    assert (folder / "encoder.safetensors").stat().st_mtime_ns == written
    with pytest.raises(OvrlError, match="steps: 40 -> 41"):
        main([*arguments, "--steps=41"])

    capsys.readouterr()
    probe_command.main([f"--data={shards}"])
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("this encoder"))
    few, _, all_pairs, _ = map(float, re.findall(r"([\d.]+)%", line))
    assert all_pairs > 60 and 100 / 3 < few < all_pairs


@pytest.mark.parametrize("method", ["mae", "data2vec", "dino"])
def test_a_run_stopped_mid_epoch_ends_as_one_left_alone(shards, tmp_path, monkeypatch, method):
    settings = [f"--method={method}", "--data2vec.attention_dropout=0.1", "--data2vec.drop_path=0.2"]
    settings += ["--optimiser=sgd"] * (method == "dino")
    main(options(shards, "alone", *settings))
    stop_at(7, monkeypatch, options(shards, "stopped", *settings))
    assert load_checkpoint(tmp_path / "stopped")["step"] == 8
    assert not (tmp_path / "stopped/encoder.safetensors").exists()
    assert ovrl.load_encoder("stopped/latest-encoder.safetensors").description.method == method
    main(options(shards, "stopped", *settings))
    assert_same_weights(tmp_path / "alone", tmp_path / "stopped")
    assert losses(tmp_path / "alone") == losses(tmp_path / "stopped")


@pytest.mark.parametrize("method", ["mae", "data2vec", "dino"])
def test_micro_batches_do_not_change_the_run(shards, tmp_path, method):
    for size in (16, 6):
        main(options(shards, size, f"--method={method}", f"--micro_batch={size}", "--precision=fp32", steps=4))
    assert losses(tmp_path / "6") == pytest.approx(losses(tmp_path / "16"), rel=1e-3)


def test_a_second_ctrl_c_is_an_interruption_and_leaves_the_handlers_as_they_were(shards, monkeypatch):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    before_step(monkeypatch, 1, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt):
        main(options(shards, "run"))
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_under_slurm_another_projects_lightning_checkpoint_is_not_loaded(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("not ours")
    main(options(shards, "run", steps=1))
    assert load_checkpoint(tmp_path / "run")["step"] == 1


def start(arguments):
    command = [sys.executable, "-m", "ovrl", "pretrain", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_for_step(process, folder, step):
    while len(read_metrics(folder)) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_two_processes_resume_exactly_and_agree_with_one(shards, tmp_path):
    def arguments(out, devices):
        return options(shards, out, f"--devices={devices}", "--precision=fp32", "--micro_batch=4", steps=40)

    main(arguments("one", 1))
    main(arguments("two", 2))
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), rel=1e-3)

    with start([*arguments("killed", 2), "--checkpoint_minutes=0"]) as process:
        try:
            wait_for_step(process, tmp_path / "killed", 9)
            children = psutil.Process(process.pid).children()
            addresses = {link.laddr.ip for child in children for link in child.net_connections()}
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    psutil.wait_procs(children, timeout=2)
    assert addresses == {"127.0.0.1"}
    assert 8 <= load_checkpoint(tmp_path / "killed")["step"] < 40

    shutil.copytree(tmp_path / "killed", tmp_path / "shrunk")
    main(arguments("shrunk", 1))
    assert losses(tmp_path / "shrunk") == pytest.approx(losses(tmp_path / "two"), rel=1e-3)
    main(arguments("killed", 2))
    assert_same_weights(tmp_path / "two", tmp_path / "killed")


def test_an_error_in_one_of_two_processes_is_one_line(house, tmp_path):
    images = shutil.copytree(house, tmp_path / "images")
    (images / "04-rgb.png").write_bytes(b"")
    with start(options(images, "run", "--devices=2", "--held_out_frames=2", "--workers=1")) as process:
        message = process.stderr.read()
    assert message.count("\n") == 1 and "04-rgb.png cannot be decoded" in message
    assert process.returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["data2vec", "dino"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_stops_all_processes_at_one_checkpoint(shards, tmp_path, method, send):
    def arguments(out, *more):
        return options(shards, out, f"--method={method}", "--precision=fp32", "--batch_size=15", *more, steps=40)

    with start(arguments("two", "--devices=2", "--workers=1")) as process:
        wait_for_step(process, tmp_path / "two", 3)
        send(process.pid, signal.SIGTERM)
        assert (process.wait(), process.stderr.read().count("\n")) == (143, 1)
    assert load_checkpoint(tmp_path / "two")["step"] == len(read_metrics(tmp_path / "two")) < 40
    main(arguments("one"))
    stopped = losses(tmp_path / "two")
    assert stopped == pytest.approx(losses(tmp_path / "one")[: len(stopped)], rel=1e-2)


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("method", ["mae", "data2vec", "dino"])
def test_a_compiled_run_follows_the_eager_one(shards, tmp_path, method, device):
    main(options(shards, "eager", f"--method={method}", "--precision=fp32", steps=6))
    main(options(shards, "compiled", f"--method={method}", f"--device={device}", "--compile=true", steps=6))
    assert losses(tmp_path / "compiled") == pytest.approx(losses(tmp_path / "eager"), rel=0.05)


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(shards, tmp_path, monkeypatch):
    before_step(monkeypatch, 3, lambda method: method.decoder.mask_token.data.fill_(float("nan")))
    with pytest.raises(OvrlError, match=r"loss at step 4 is not finite.*checkpoint\.pt"):
        main(options(shards, "run", "--checkpoint_minutes=0"))
    checkpoint = load_checkpoint(tmp_path / "run")
    assert checkpoint["step"] == 3 and all(value.isfinite().all() for value in checkpoint["model"].values())


@pytest.mark.parametrize("method", ["mae", "data2vec", "dino"])
def test_init_starts_from_an_encoder_and_keeps_its_scenes(shards, house, tmp_path, method):
    main(options(shards, "first", f"--method={method}", steps=2))
    main(options(house, "second", f"--method={method}", "--init=first", "--learning_rate=0", "--seed=1", steps=1))
    torch.testing.assert_close(*(load_file(f"{name}/encoder.safetensors") for name in ("first", "second")))
    assert ovrl.load_encoder("second").description.scenes == ["scene0", "scene1", "scene2"]


def test_a_run_is_not_resumed_on_other_data(house, tmp_path, monkeypatch):
    images = shutil.copytree(house, tmp_path / "images")
    stop_at(1, monkeypatch, options(images, "run"))
    (images / "00-rgb.png").unlink()
    with pytest.raises(OvrlError, match="the data changed since"):
        main(options(images, "run"))


def test_wandb_works_offline(shards, tmp_path, monkeypatch):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    main(options(shards, "run", "--wandb=trial", steps=2))
    (record,) = (tmp_path / "run/wandb").glob("offline-run-*/*.wandb")
    assert b"held_out_loss" in record.read_bytes()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (["--model=vit_bse"], "no model 'vit_bse'.*vit_base"),
        (["--method=dino", "--model=vit_base"], "dino has no model.*resnet50_half"),
        (["--modle=vit_base"], "did you mean --model"),
        (["--data=nowhere"], "nowhere does not exist"),
        (["--init=nowhere"], "nowhere does not exist"),
        (["--image_size=50"], "multiple of 8"),
        (["--batch_size=101"], "has 100 images"),
        (["--mae.mask_ratio=0.99"], "show one at least"),
        (["--warmup=40"], "is a share"),
        (["--epochs=3"], "both epochs and steps"),
        (["--method=data2vec", "--data2vec.top_blocks=6"], "give 1 to 3"),
    ],
)
def test_a_mistake_gives_one_line_and_no_output(shards, tmp_path, mistake, message):
    with pytest.raises(OvrlError, match=f"^.*{message}.*$"):
        main(options(shards, "run", *mistake))
    assert not list(tmp_path.iterdir())


def test_the_probe_needs_actions(house):
    with pytest.raises(OvrlError, match="0 pairs of consecutive frames"):
        probe_command.main([f"--data={house}", "--encoder=unread"])
