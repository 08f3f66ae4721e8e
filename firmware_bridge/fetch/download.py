"""Download flights, so that a file under its final name is always whole and verified."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from ...onboard import DinsioError
from .datasets import DATASETS, Flight

CONNECTIONS = 4
TIMEOUT_S = 30


def download(flights: Sequence[Flight], url: str, folder: Path, on_flight: Callable[[Flight], None]) -> int:
    """Get what `folder` lacks from `url`, and return how many that was. One bad file does not cost the others."""
    pool = ThreadPoolExecutor(CONNECTIONS)
    downloaded, problems = 0, []
    try:
        for flight, job in [(flight, pool.submit(_download, flight, url, folder)) for flight in flights]:
            try:
                downloaded += job.result()
            except DinsioError as problem:
                problems.append(problem)
            on_flight(flight)
    except (ConnectionError, HTTPException) as error:
        raise DinsioError(f"cannot download from {url}: {error}. Run it again to carry on") from error
    finally:
        pool.shutdown(cancel_futures=True)
    if problems:
        raise DinsioError(f"{len(problems)} of {len(flights)} flights are not in place. The first: {problems[0]}")
    return downloaded


def _download(flight: Flight, url: str, folder: Path) -> bool:
    dataset, path = DATASETS[flight.dataset], flight.path(folder)
    if path.exists():
        if not _is_stored(flight, path):
            raise DinsioError(f"{path} is not the published flight: move it away, and it is downloaded again")
        return False
    address = f"{url.rstrip('/')}/{flight.name}{dataset.suffix}"
    content = _get(address, flight.size + 1)
    if not _matches(flight, content):
        raise DinsioError(f"{address} fails its checksum ({len(content)} bytes came, {flight.size} were expected)")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.part")
    partial.write_bytes(gzip.compress(content, compresslevel=1, mtime=0) if dataset.gzipped else content)
    partial.replace(path)
    return True


def _get(address: str, most_bytes: int) -> bytes:
    try:
        with urlopen(address, timeout=TIMEOUT_S) as response:
            return response.read(most_bytes)
    except HTTPError as error:
        raise DinsioError(f"{address} answers {error.code} {error.reason}") from error
    except (OSError, ValueError) as error:  # the server is out of reach, so the other flights would only wait too
        raise ConnectionError(getattr(error, "reason", error)) from error


def _is_stored(flight: Flight, path: Path) -> bool:
    try:
        with (gzip.open if DATASETS[flight.dataset].gzipped else open)(path, "rb") as file:
            return _matches(flight, file.read(flight.size + 1))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def _matches(flight: Flight, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == flight.sha256
