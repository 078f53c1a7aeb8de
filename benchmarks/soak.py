"""Does a long run's memory stay flat?

    python benchmarks/soak.py --minutes 30 ovrl finetune --task imagenav

Runs the command and prints the memory of it and its children over time. With --stop it is sent SIGTERM at the end;
without, it runs on to its own end.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil

SAMPLE_SECONDS = 5
PERIODS = 6


def anonymous_megabytes(process: psutil.Process) -> float:
    """Without mapped files, which the kernel loads and drops as it likes, and which would hide a leak or feign one."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            memory = each.memory_info()
            total += memory.rss - memory.shared
    return total / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--stop", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    process, started, samples = psutil.Popen(options.command), time.monotonic(), []
    while (minutes := (time.monotonic() - started) / 60) < options.minutes and process.poll() is None:
        samples.append((minutes, anonymous_megabytes(process)))
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            process.wait(SAMPLE_SECONDS)
    if options.stop and process.poll() is None:
        process.terminate()

    print(f"{'minutes':>12}{'median MB':>12}{'peak MB':>10}")
    for period in np.array_split(np.array(samples), min(PERIODS, len(samples))):
        span = f"{period[0, 0]:.0f}-{period[-1, 0]:.0f}"
        print(f"{span:>12}{np.median(period[:, 1]):12,.0f}{period[:, 1].max():10,.0f}", flush=True)
    status = process.wait()
    sys.exit(0 if options.stop else status)


if __name__ == "__main__":
    main()
