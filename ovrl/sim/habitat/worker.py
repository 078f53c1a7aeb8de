"""A worker process: `Worker` is the parent's handle, and running this module is the child.

It is a fresh interpreter, since EGL fails after a fork. `multiprocessing` is not used to start it: that would
import the user's script again, and is refused in daemon processes.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from importlib.abc import MetaPathFinder
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, write_json
from ovrl.sim.habitat.requests import Bake, Draw, SharedFrames

INSTEAD = "use the embedded simulator (SIM=embedded)"
QUIET = {"MAGNUM_LOG": "quiet", "HABITAT_SIM_LOG": "quiet"}
OUTPUT_LINES_SHOWN = 60
NO_LIGHTING_MAP = "ovrl-uses-no-lighting-map"


class Worker:
    """Draws on `gpu` (-1: EGL's first device) into `frames`; with neither, it only bakes navmeshes."""

    def __init__(self, gpu: int | None = None, frames: SharedFrames | None = None) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - open for the worker's life
        self._started = False
        descriptors = [theirs.fileno()] + ([frames.descriptor] if frames else [])
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors + ([gpu] if frames else []))],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                cwd=_working_folder(),
                env=QUIET | os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self.close = weakref.finalize(self, _release, self.process, self._connection, self._output)

    def wait_until_started(self) -> None:
        if not self._started:
            self._receive("could not start", f"it needs EGL, from an NVIDIA driver or Mesa. Install that, or {INSTEAD}")
            self._started = True

    def send(self, request: Draw | Bake) -> None:
        self.wait_until_started()
        with suppress(ConnectionError):  # a dead worker is reported when its answer is due
            self._connection.send(request)

    def wait_for(self, scene: Path) -> None:
        self._receive(f"failed on {scene}", f"leave that scene out, or {INSTEAD}")

    def _receive(self, what: str, fix: str) -> None:
        with suppress(EOFError, ConnectionError):
            self._connection.recv_bytes()
            return
        status = self.process.wait()
        self._output.seek(0)
        output = self._output.read().decode(errors="replace").splitlines()
        lines = [line for line in output if line.strip() and NO_LIGHTING_MAP not in line][-OUTPUT_LINES_SHOWN:]
        sys.stderr.writelines(f"habitat-sim: {line}\n" for line in lines)
        ending = f"exit status {status}" if status >= 0 else f"signal {-status}, {signal.strsignal(-status)}"
        raise OvrlError(f"habitat-sim {what} ({': '.join([ending, *lines[-1:]])}); {fix}.")


def _working_folder() -> Path:
    """Every simulator filters the lighting maps named in this file. That takes Mesa seconds, and scans are unlit."""
    folder = cache_folder("habitat-workers")
    maps = dict.fromkeys(["ibl_envmap_filename", "ibl_blut_filename"], NO_LIGHTING_MAP)
    write_json(folder / "data" / "default.pbr_config.json", maps)
    return folder


def _release(process: subprocess.Popen[bytes], *files: Connection | IO[bytes]) -> None:
    process.kill()
    process.wait()
    for file in files:
        file.close()


class _WithoutTorch(MetaPathFinder):
    """habitat-sim imports torch if it can, which would cost each worker a second and hundreds of megabytes."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "torch":
            raise ModuleNotFoundError(name)


def serve(connection: Connection, frames_descriptor: int | None = None, gpu: int = -1) -> None:
    """Answer requests until the parent goes. Any error ends the process, and the parent shows its output."""
    # Ctrl-C and pre-emption signal every process of a job, and the parent still needs frames to finish its step.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    sys.meta_path.insert(0, _WithoutTorch())
    from ovrl.sim.habitat import simulator

    if frames_descriptor is not None:
        frames, renderer = SharedFrames(os.fdopen(frames_descriptor, "r+b")), simulator.Renderer(gpu)
    with suppress(EOFError, ConnectionError):
        connection.send_bytes(b"")
        while True:
            request = connection.recv()
            if isinstance(request, Bake):
                simulator.bake(request)
                connection.send_bytes(b"")
                continue
            if request.unload_first:
                renderer.unload()
            pixels = frames.pixels(len(request.sensors), request.batch_size, request.camera)
            for views in request.views:
                renderer.draw(views, request.camera, request.sensors, pixels)
                connection.send_bytes(b"")


if __name__ == "__main__":
    connection_descriptor, *drawing = map(int, sys.argv[1:])
    serve(Connection(connection_descriptor), *drawing)
