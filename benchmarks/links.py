"""The live links against their emulators. Each `dinsio run` and each emulator is a process of its own."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..firmware_bridge.emulators.emulator import UPTIME_US
from ..firmware_bridge.logs import read_log, read_trajectory
from ..onboard import DinsioError
from ..onboard.run_folder import ESTIMATE_FILE, IMU_FILE, SUMMARY_FILE, read_summary
from ..onboard.units import Array
from .metrics import score

LINKS, SERIAL_LINKS = ("crazyflie", "mavlink", "text"), ("mavlink", "text")
DINSIO = (sys.executable, "-c", "from dinsio.cli.main import main; main()")
MOST_P99_MS = 1.0  # a fifth of the period at 200 Hz
MOST_GROWTH_MB = 2.0  # over ten minutes, about 20 bytes a sample
MOST_REPLAY_DIFFERENCE = 1e-6
LOSS, MOST_LOSS_PENALTY = 0.1, 0.15
LOOK_EVERY_S = 0.25


@dataclass(frozen=True)
class Hold:
    """One link held at one rate."""

    link: str
    rate_hz: int
    duration_s: float  # between the first stamp and the last
    samples: int
    missing: int  # by the stamps in imu.csv: the emulators leave none out
    latency_ms: dict[str, float]
    cpu_percent: float  # of one core, for the whole `dinsio run`
    memory_mb: float
    memory_growth_mb: float  # from the second fifth of the run to the last
    replay_difference: float  # the largest in any column of estimate.csv
    checks: dict[str, bool]


@dataclass(frozen=True)
class Lossy:
    """One flight sent whole, and again with packets lost."""

    link: str
    lost_share: float
    lossless_rmse_mps: float
    lossy_rmse_mps: float
    checks: dict[str, bool]


def hold(links: Sequence[str], rate_hz: int, duration_s: float, folder: Path) -> list[Hold]:
    """Fly the simulated flight over and over on all these links at once."""
    if not Path("/proc/self/statm").exists():
        raise DinsioError("the link benchmark reads CPU time and memory from /proc, so it needs Linux")
    folders = [folder / f"{link}-{rate_hz}" for link in links]
    with ThreadPoolExecutor(len(links)) as pool:
        jobs = [pool.submit(_fly, *job, duration_s, ["--loop"], rate_hz) for job in zip(links, folders, strict=True)]
    return [
        _judge(link, out, rate_hz, duration_s, job.result())
        for link, out, job in zip(links, folders, jobs, strict=True)
    ]


def lose_packets(links: Sequence[str], flight: Path, folder: Path) -> list[Lossy]:
    log = read_log(flight)
    if log.reference is None:
        raise DinsioError(f"{flight} has no reference to score against")
    start_s, end_s = log.imu[[0, -1], 0]
    truth = replace(log.reference, t=log.reference.t - start_s + UPTIME_US / 1e6)  # on the emulators' clock
    model = "crazyflie-brushless" if log.vehicle == "crazyflie-brushless" else "crazyflie"
    folders = {(link, loss): folder / f"{link}-loss-{loss}" for link in links for loss in (0.0, LOSS)}
    with ThreadPoolExecutor(len(folders)) as pool:
        jobs = [
            pool.submit(_fly, link, out, end_s - start_s, [str(flight), f"--loss={loss}"], 200, model)
            for (link, loss), out in folders.items()
        ]
    for job in jobs:
        job.result()

    results = []
    for link in links:
        whole, lossy = (
            score(read_trajectory(folders[link, loss] / ESTIMATE_FILE), truth).velocity_rmse_mps or np.nan
            for loss in (0.0, LOSS)
        )
        summary = read_summary(folders[link, LOSS])
        checks = {"velocity RMSE within 15%": bool(abs(lossy / whole - 1) <= MOST_LOSS_PENALTY)}
        results.append(Lossy(link, summary.lost / (summary.lost + summary.samples), whole, lossy, checks))
    return results


def _fly(link: str, out: Path, duration_s: float, emulate: list[str], rate_hz: int, model: str = "crazyflie") -> Array:
    """Run against an emulator. Returns rows of time, CPU time and resident MB, from while samples were flowing."""
    rate = [f"--rate={rate_hz}"]
    options = {"crazyflie": [], "mavlink": ["--protocol=mavlink", *rate], "text": ["--protocol=text"]}[link]
    usage = []
    with ExitStack() as processes:
        emulator = processes.enter_context(_process("emulate", link, *emulate, *(rate if link == "text" else [])))
        address = emulator.stdout.readline().strip() if emulator.stdout else ""
        if not address:
            _finish(emulator)
        arguments = [f"--model={model}", f"--out={out}", f"--duration={duration_s}", *options]
        run = processes.enter_context(_process("run", address, *arguments))
        while run.poll() is None:
            if (out / SUMMARY_FILE).exists():
                usage.append(_usage(run.pid))
            time.sleep(LOOK_EVERY_S)
        _finish(run)
    return np.array([row for row in usage if row[2] > 0])


@contextmanager
def _process(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    # Standard output is read only at the end, and ten minutes of status lines could fill its pipe.
    quiet = ["--quiet"] if arguments[0] == "run" else []
    pipe = subprocess.PIPE
    with subprocess.Popen([*DINSIO, *arguments, *quiet], stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def _finish(process: subprocess.Popen[str]) -> None:
    errors = process.communicate()[1].splitlines()
    if process.returncode:
        raise DinsioError(f"a run of the link benchmark failed: {errors[-1] if errors else process.returncode}")


def _usage(pid: int) -> tuple[float, float, float]:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system, pages = int(fields[11]), int(fields[12]), int(fields[21])
    return time.monotonic(), (user + system) / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _judge(link: str, out: Path, rate_hz: int, asked_s: float, usage: Array) -> Hold:
    summary, t = read_summary(out), _table(out / IMU_FILE)[:, 0]
    duration_s = float(t[-1] - t[0])
    missing = round(duration_s * rate_hz) + 1 - len(t)
    # Only while the loop ran: the time to close the link and the interpreter is not its cost.
    usage = usage[usage[:, 0] < usage[0, 0] + asked_s - 1]
    fifths = np.array_split(usage, 5)
    growth_mb = float(np.median(fifths[4][:, 2]) - np.median(fifths[1][:, 2]))
    wall_s, cpu_s, _ = usage[-1] - fifths[1][0]

    replay = out.with_name(f"{out.name}-replay")
    with _process("run", str(out), f"--out={replay}") as process:
        _finish(process)
    live, replayed = _table(out / ESTIMATE_FILE), _table(replay / ESTIMATE_FILE)
    difference = float(np.abs(live - replayed).max()) if live.shape == replayed.shape else np.inf

    latency_ms = summary.latency_ms or {}
    checks = {
        "no sample lost": missing == summary.lost == summary.dropped == 0 and duration_s > asked_s - 1,
        "an estimate for each": len(live) == len(t),
        "replay within 1e-6": difference <= MOST_REPLAY_DIFFERENCE,
    }
    if rate_hz == 200:
        checks |= {"flat memory": growth_mb < MOST_GROWTH_MB, "p99 under 1 ms": latency_ms["p99"] < MOST_P99_MS}
    cpu_percent, memory_mb = float(100 * cpu_s / wall_s), float(usage[:, 2].max())
    return Hold(
        link, rate_hz, duration_s, len(t), missing, latency_ms, cpu_percent, memory_mb, growth_mb, difference, checks
    )


def _table(path: Path) -> Array:
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)
