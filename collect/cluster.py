"""The only place that starts or joins Ray.

Left to its defaults, Ray listens on every interface, looks for a route to 8.8.8.8 and asks the cloud providers'
metadata addresses where it is. A local instance started here does none of that.
"""

import logging
import os
import re
import secrets
import signal
import site
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, write_bytes

# Ray skips its metadata probe when it finds this file in HOME. That is undocumented, so Ray's version is capped in
# pyproject.toml, and tests/collect/test_cluster.py looks for the condition in Ray's source.
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
LONGEST_TMPDIR = 35  # Ray's sockets lie deep below it, and a socket's path has 107 bytes at most
OBJECT_STORE_BYTES = 100 << 20  # frames go straight to disk; only receipts pass through Ray


def cluster_address() -> str | None:
    """The user's own cluster, if RAY_ADDRESS names one."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


@contextmanager
def ray_session() -> Iterator[str]:
    """Join the cluster at RAY_ADDRESS, or else run a private instance on loopback. Yields the address.

    Enter this before anything imports Ray, which reads its settings on import.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # or under `uv run` Ray packs up data/ and runs/
    address = cluster_address()
    if address is None:
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # a process can only ever use one
    elif address.startswith(("127.0.0.1:", "localhost:")):
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # or Ray swaps in the outward address
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        address = _join(address) if address else _start_local()
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler dumps a stack and exits with status 15
        yield address
    finally:
        ray.shutdown(wait_for_processes=True)


def _join(address: str) -> str:
    import ray

    try:
        if host_and_port := re.fullmatch(r"([\w.-]+):(\d+)", address):  # Ray would keep trying for over ten minutes
            socket.create_connection((host_and_port[1], int(host_and_port[2])), timeout=10).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, ValueError) as error:
        raise OvrlError(
            f"cannot join the Ray cluster at RAY_ADDRESS={address} ({error}); "
            "check the address and RAY_AUTH_TOKEN, or unset RAY_ADDRESS to work on this machine alone."
        ) from error
    return address


def _start_local() -> str:
    import ray
    from ray._private import ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before ray_session(), so it would not keep to loopback")
    if len(os.fsencode(os.environ.get("TMPDIR", ""))) > LONGEST_TMPDIR:
        os.environ.setdefault("RAY_TMPDIR", "/tmp")
    # The folder outlives the run: Ray reads the file a little after `init`, even one that was interrupted.
    private_home = cache_folder("ray-home").resolve()
    write_bytes(private_home / BOOTSTRAP_FILE, b"{}\n")
    real_home = str(Path.home())
    os.environ.update(HOME=str(private_home), PYTHONUSERBASE=site.getuserbase())  # `pip install --user` still works
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            resources={"TPU": 0},
            runtime_env={"env_vars": {"HOME": real_home}},
            object_store_memory=OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _system_config={"enable_worker_prestart": False},  # they would lack the runtime_env, and sit idle
        )
    finally:
        os.environ["HOME"] = real_home
    return ray.get_runtime_context().gcs_address
