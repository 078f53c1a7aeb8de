"""Each of the machine's faults, as the library that meets it raises it."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from ovrl.errors import OvrlError
from ovrl.faults import explaining
from ovrl.files import cache_folder, write_bytes, write_json
from ovrl.training.checkpoints import load_checkpoint, save_checkpoint
from ovrl_finetune.config import FinetuneConfig

HUGE = 1 << 60
WEIGHTS = {"weight": torch.zeros(1 << 16)}


def fill_the_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@contextmanager
def explained(message, config=None):
    with pytest.raises(OvrlError, match=message), explaining(config):
        yield


@pytest.mark.parametrize(
    ("allocate", "where"),
    [
        (lambda: bytearray(HUGE), "this machine"),
        (lambda: np.empty(HUGE, np.uint8), "this machine"),
        (lambda: torch.empty(HUGE, dtype=torch.uint8), "this machine"),
        (fill_the_gpu, "the GPU"),
    ],
)
def test_too_little_memory_names_what_to_lower(allocate, where):
    advice = r"lower --batch.frames_at_once \(now 512\), .* resume; failing that, .* --batch.environments \(now 320\)"
    with explained(f"{where} ran out of memory; {advice}", FinetuneConfig()):
        allocate()


def test_a_checkpoint_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, {"model": WEIGHTS})
    monkeypatch.setattr(torch, "load", lambda *_, **__: bytearray(HUGE))
    with explained("^this machine ran out of memory"):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda folder: save_checkpoint(folder, {"model": WEIGHTS}), "checkpoint.pt"),
        (lambda folder: save_file(WEIGHTS, folder / "weights.safetensors"), "cannot write"),
        (lambda _: write_bytes(cache_folder("test") / "file", bytes(8192)), "OVRL_CACHE"),
    ],
)
def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(write, message, tmp_path):
    save_checkpoint(tmp_path, {"model": {}, "step": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with explained(f"{message}.* run the same command"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            write(tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert load_checkpoint(tmp_path)["step"] == 1


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with explained("file.*check the path"):
        write_bytes(tmp_path / "file" / "out of memory", b"")
    with explained(r"caf\\udce9.*rename"):
        write_json(tmp_path / "list.json", [os.fsdecode(b"caf\xe9.glb")])


def test_a_bug_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="shapes differ"), explaining():
        raise RuntimeError("shapes differ")


def test_a_closed_pipe_is_one_line():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "ovrl", "--help"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.count("\n")) == (141, 1)
