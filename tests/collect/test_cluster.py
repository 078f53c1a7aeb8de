"""Collection on real Ray processes, with signals sent to them."""

import ast
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from ovrl.errors import OvrlError
from ovrl.shards.manifest import Manifest
from ovrl_collect.cluster import BOOTSTRAP_FILE

PATIENCE_SECONDS = 300
HOST = """
import json, os, sys
from ovrl_collect.cluster import ray_session
with ray_session() as address:
    settings = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    print(json.dumps(settings | {"RAY_ADDRESS": address}), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def no_outside_cluster(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@contextmanager
def python(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # background jobs ignore it
    with psutil.Popen([sys.executable, *arguments], text=True, process_group=0, **pipes, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def wait_for(condition, driver=None):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert driver is None or driver.poll() is None, driver.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return found


def hold_a_writer(parent, shard_prefix=""):
    """Stop a worker in the middle of a shard, so that the run cannot end before the test has acted."""
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith("ray::Remote"):
                process.suspend()
                if any(Path(file.path).match(f".{shard_prefix}*.tar.*.partial") for file in process.open_files()):
                    return process
                process.resume()
    return None


def addresses(processes):
    hosts = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            hosts |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    return {ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts}


def test_ray_still_skips_its_metadata_probe_when_the_bootstrap_file_exists():
    root = Path(find_spec("ray").origin).parent
    head = (root / "dashboard/modules/usage_stats/usage_stats_head.py").read_text()
    assert f'get_cluster_config_to_report(os.path.expanduser("~/{BOOTSTRAP_FILE}"))' in "".join(head.split())
    library = ast.parse((root / "_common/usage/usage_lib.py").read_text())

    def probes(node):
        return ast.dump(node).count("id='get_cloud_from_metadata_requests'")

    reporter = next(node for node in library.body if getattr(node, "name", "") == "get_cluster_config_to_report")
    handlers = [node for node in ast.walk(reporter) if isinstance(node, ast.ExceptHandler)]
    if_absent = next(handler for handler in handlers if ast.unparse(handler.type) == "FileNotFoundError")
    assert probes(library) == probes(if_absent) > 0


def test_two_workers_keep_to_loopback_hold_the_folder_and_outlive_a_killed_one(collect, scenes, undisturbed, tmp_path):
    with python("-m", "ovrl", "collect", *collect.arguments(scenes, tmp_path, "--workers", 2)) as driver:
        worker = wait_for(lambda: hold_a_writer(driver), driver)
        family = [driver, *driver.children(recursive=True)]
        assert (hosts := addresses(family)) and all(host.is_loopback for host in hosts)
        raylet = next(process for process in family if process.name() == "raylet")
        assert (Path(raylet.environ()["HOME"]) / BOOTSTRAP_FILE).is_file()
        with pytest.raises(OvrlError, match="another run is writing"):
            collect(scenes, tmp_path)
        worker.kill()
        printed, errors = driver.communicate(timeout=PATIENCE_SECONDS)
    assert (driver.returncode, errors) == (0, "") and "a worker died" in printed
    assert collect.contents(tmp_path) == collect.contents(undisturbed)
    wait_for(lambda: not living(family))


def test_a_run_resumes_after_kill_9_and_after_ctrl_c(collect, scenes, undisturbed, tmp_path):
    command = ("-m", "ovrl", "collect", *collect.arguments(scenes, tmp_path, "--workers", 1))
    kept = {}
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        with python(*command) as driver:
            wait_for(lambda: len(list(tmp_path.glob(".progress/0*.json"))) > len(kept), driver)  # noqa: B023
            worker = wait_for(lambda: hold_a_writer(driver), driver)
            family = driver.children(recursive=True)
            (os.kill if stop == signal.SIGKILL else os.killpg)(driver.pid, stop)  # a terminal signals the whole group
            worker.resume()
            _, errors = driver.communicate(timeout=PATIENCE_SECONDS)
        assert driver.returncode == status and not (tmp_path / "manifest.json").exists()
        wait_for(lambda: not living(family))  # noqa: B023
        times = collect.times(tmp_path)
        kept = {f"{path.stem}.tar": times[f"{path.stem}.tar"] for path in tmp_path.glob(".progress/0*.json")} | kept
    assert errors == "ovrl: interrupted; run the same command to resume.\n"

    with python(*command) as driver:
        assert driver.communicate(timeout=PATIENCE_SECONDS)[1] == ""
    assert collect.contents(tmp_path) == collect.contents(undisturbed)
    assert kept.items() <= collect.times(tmp_path).items()


def test_a_running_instance_is_joined_by_address(collect, scenes, undisturbed, tmp_path):
    """Its workers have another working folder, cache and environment than the driver."""
    (tmp_path / "node").mkdir()
    with python("-c", HOST, cwd=tmp_path / "node", env=os.environ | {"OVRL_CACHE": "cache"}) as host:
        environment = os.environ | json.loads(host.stdout.readline()) | {"OVRL_CACHE": str(tmp_path / "unused")}
        arguments = collect.arguments(os.path.relpath(scenes, tmp_path), "out")
        with python("-m", "ovrl", "collect", *arguments, "--workers=2", cwd=tmp_path, env=environment) as driver:
            worker = wait_for(lambda: hold_a_writer(host), driver)
            assert not driver.children()
            worker.resume()
            printed, errors = driver.communicate(timeout=PATIENCE_SECONDS)
        assert (driver.returncode, errors) == (0, "") and f"the cluster at {environment['RAY_ADDRESS']}" in printed
        assert host.poll() is None
        host.communicate("", timeout=PATIENCE_SECONDS)
    assert collect.contents(tmp_path / "out") == collect.contents(undisturbed)
    assert not (tmp_path / "unused").exists()


def test_an_address_where_no_cluster_listens_is_refused(collect, scenes, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        environment = os.environ | {"RAY_ADDRESS": f"127.0.0.1:{reserved.getsockname()[1]}", "RAY_AUTH_TOKEN": "any"}
        with python("-m", "ovrl", "collect", *collect.arguments(scenes, tmp_path / "out"), env=environment) as driver:
            _, errors = driver.communicate(timeout=PATIENCE_SECONDS)
    assert errors.startswith("ovrl: cannot join the Ray cluster") and errors.count("\n") == 1
    assert driver.returncode == 1 and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_scene_that_keeps_killing_its_worker_is_given_up(collect, scenes, tmp_path):
    arguments = collect.arguments(scenes, tmp_path, "--workers", 1, "--frames", 200, "--size", 256)
    with python("-m", "ovrl", "collect", *arguments) as driver:
        for _ in range(3):
            worker = wait_for(lambda: hold_a_writer(driver, "00000"), driver)
            worker.kill()
            wait_for(lambda: not living([worker]))  # noqa: B023
        driver.communicate(timeout=PATIENCE_SECONDS)
    manifest = Manifest.load(tmp_path)
    assert (manifest.frames, manifest.scenes) == (200, ["second"])
    assert "died 3 times" in manifest.failed_scenes["first"]
