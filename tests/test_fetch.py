import gzip
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from dinsio.firmware_bridge.fetch import DATASETS, Flight, flights
from dinsio.firmware_bridge.fetch.datasets import TELEMETRY_DIES_S
from dinsio.firmware_bridge.fetch.download import download
from dinsio.onboard import DinsioError

HANG_UP = object()
CONTENTS = {f"flight{n}": f"t,px\n{n},0\n".encode() * 100 for n in range(6)}
FLIGHTS = [
    Flight("nanobench", "train", name, len(content), hashlib.sha256(content).hexdigest())
    for name, content in CONTENTS.items()
]


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            content = server.files.get(self.path)
            if content is None:
                self.send_error(404)
            elif content is not HANG_UP:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files = {f"/{name}.csv": content for name, content in CONTENTS.items()}
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(server, folder):
    return download(FLIGHTS, server.url, folder, lambda flight: None)


def test_flights_are_laid_out_gzipped_and_not_downloaded_twice(server, tmp_path):
    assert fetch(server, tmp_path) == 6
    assert gzip.decompress((tmp_path / "nanobench/train/flight3.csv.gz").read_bytes()) == CONTENTS["flight3"]
    assert fetch(server, tmp_path) == 0
    assert len(server.asked) == 6


@pytest.mark.parametrize(
    ("served", "cause"),
    [
        (None, "404"),
        (CONTENTS["flight1"][:-1], "checksum"),
        (CONTENTS["flight1"] + b"\n", "checksum"),
        (CONTENTS["flight2"], "checksum"),
    ],
    ids=["missing", "cut", "longer", "other"],
)
def test_a_bad_file_is_not_kept_and_spares_the_others(server, tmp_path, served, cause):
    server.files["/flight1.csv"] = served
    with pytest.raises(DinsioError, match=f"1 of 6.*flight1.*{cause}"):
        fetch(server, tmp_path)
    assert len(list((tmp_path / "nanobench/train").iterdir())) == 5
    server.files["/flight1.csv"] = CONTENTS["flight1"]
    assert fetch(server, tmp_path) == 1


def test_a_dropped_connection_is_one_message(server, tmp_path):
    server.files["/flight0.csv"] = HANG_UP
    with pytest.raises(DinsioError, match=r"cannot download from .* Run it again"):
        fetch(server, tmp_path)


@pytest.mark.parametrize(
    "mine", [b"notes", gzip.compress(b"edited"), gzip.compress(CONTENTS["flight0"])[:-12]], ids=range(3)
)
def test_a_different_file_is_never_overwritten(server, tmp_path, mine):
    path = FLIGHTS[0].path(tmp_path)
    path.parent.mkdir(parents=True)
    path.write_bytes(mine)
    with pytest.raises(DinsioError, match="not the published flight"):
        fetch(server, tmp_path)
    assert path.read_bytes() == mine


def test_no_flight_is_in_two_splits():
    every = [flight for dataset in DATASETS for flight in flights(dataset)]
    assert len({flight.sha256 for flight in every}) == len({flight.name for flight in every}) == len(every)
    assert [len(flights("nanobench", split)) for split in ("train", "val", "test")] == [41, 6, 16]
    assert {flight.name for flight in every if flight.usable_s < 60} == set(TELEMETRY_DIES_S)


@pytest.mark.parametrize("dataset", DATASETS)
def test_the_manifest_describes_the_real_flights(server, data, dataset):
    assert {flight.path(data) for flight in flights(dataset)} == set((data / dataset).glob("*/*"))
    assert download(flights(dataset), server.url, data, lambda flight: None) == 0


def test_the_command_fills_dinsio_data_and_shows_the_terms(dinsio, server, data, tmp_path):
    server.files = {f"/{path.name}": path.read_bytes() for path in data.glob("idsia/*/*")}
    result = dinsio("fetch", "idsia", "--mirror", server.url, env={**os.environ, "DINSIO_DATA": str(tmp_path)})
    assert "Busetto" in result.stdout and "no licence" in result.stdout
    assert all(flight.path(tmp_path).read_bytes() == flight.path(data).read_bytes() for flight in flights("idsia"))
