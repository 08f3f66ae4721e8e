"""What `dinsio run` costs as a whole command: start-up, replay against the plain TCN, scaling and memory."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..firmware_bridge.simulator import Plan, simulate
from ..onboard import DinsioError
from ..onboard.run_folder import HEADERS, IMU_FILE, format_rows
from .latency import PLAIN_TCN, RATE_HZ, load_rivals, time_us
from .links import hold

# The peak comes from inside: what `wait4` reports includes the parent's own.
DINSIO = """
from dinsio.cli.main import main
try:
    main()
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
LINK_MODULES = {"crazyflie": "cflib", "mavlink": "pymavlink", "text": "serial"}
LIVE_S = 5.0


@dataclass(frozen=True)
class Replay:
    samples: int
    time_s: float
    peak_mb: float


@dataclass(frozen=True)
class RunSpeed:
    import_s: float  # of numpy and onnxruntime: the floor
    help_s: float
    warm_start_s: float  # a whole run on one second of samples, so a little more than the time to the first estimate
    cold_start_s: float  # the same with an empty compile cache
    short: Replay
    long: Replay  # ten times the samples
    plain_tcn_us: float | None  # None without onnx
    live_mb: dict[str, float]  # for each link whose library is installed


def measure(duration_s: float, repeats: int = 5) -> RunSpeed:
    if not Path("/proc/self/status").exists():
        raise DinsioError("this benchmark reads memory from /proc, so it needs Linux")
    tcn = load_rivals()[0].get(PLAIN_TCN)
    with TemporaryDirectory() as name:
        folder = Path(name)
        second, short, long = (_write_log(folder, seconds) for seconds in (1, duration_s / 10, duration_s))
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        cold_s = _replay(second, cache).time_s
        turns = [
            (
                _python("import numpy, onnxruntime")[0],
                _python(DINSIO, "--help")[0],
                _replay(second, cache).time_s,
            )
            for _ in range(repeats)
        ]
        import_s, help_s, warm_s = np.median(turns, axis=0).tolist()
        replays, tcn_us = [], []
        for log in (short, long):
            replays.append(_replay(log, cache))
            tcn_us += [time_us(tcn) for _ in range(100 * repeats)] if tcn else []
        links = [link for link, module in LINK_MODULES.items() if find_spec(module)]
        live_mb = {each.link: each.memory_mb for each in hold(links, RATE_HZ, LIVE_S, folder)}
    return RunSpeed(
        import_s, help_s, warm_s, cold_s, replays[0], replays[1], statistics.median(tcn_us) if tcn else None, live_mb
    )


def _write_log(folder: Path, duration_s: float) -> tuple[Path, int]:
    """A plain CSV of five-minute flights, at full precision as a run folder holds them."""
    flight, samples = simulate(Plan("wander", 300, turn_deg=90), rate_hz=RATE_HZ).imu, round(duration_s * RATE_HZ)
    with (path := folder / f"{samples}.csv").open("wb") as file:
        file.write(HEADERS[IMU_FILE])
        for start in range(0, samples, len(flight)):
            file.write(format_rows(flight[: samples - start] + np.eye(7)[0] * start / RATE_HZ))
    return path, samples


def _replay(log: tuple[Path, int], environment: dict[str, str]) -> Replay:
    path, samples = log
    with TemporaryDirectory(dir=path.parent) as out:
        time_s, text = _python(DINSIO, "run", str(path), "--out", out, environment=environment)
    return Replay(samples, time_s, int(text.split()[-1]) * 1024 / 1e6)


def _python(code: str, *arguments: str, environment: dict[str, str] | None = None) -> tuple[float, str]:
    command, start_s = [sys.executable, "-c", code, *arguments], time.perf_counter()
    result = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True)
    if result.returncode:
        raise DinsioError(f"a timed command failed with status {result.returncode}: {result.stderr[-300:]}")
    return time.perf_counter() - start_s, result.stdout
