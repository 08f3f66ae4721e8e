"""Each data set's origin, terms and splits."""

import csv
import math
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Dataset:
    url: str  # the folder of flights at a pinned commit
    suffix: str
    gzipped: bool  # on our disk, not at the source
    credit: str
    terms: str


DATASETS = {
    "nanobench": Dataset(
        url="https://raw.githubusercontent.com/syediu/nanobench-iros2026/"
        "0ae7d689749db174dc779ab2f7c416cc12e14e2b/datasets/dataset",
        suffix=".csv",
        gzipped=True,
        credit="NanoBench, by Syed Izzat Ullah and Jose Baca (arXiv 2603.09908).",
        terms="BSD 3-Clause: if you pass the flights on, include the LICENSE of github.com/syediu/nanobench-iros2026.",
    ),
    "idsia": Dataset(
        url="https://raw.githubusercontent.com/idsia-robotics/nanodrone-sysid-benchmark/"
        "de03df2eee13a3227ab90bd5917856311130dddf/data/real/raw/parquets",
        suffix=".parquet",
        gzipped=False,
        credit="The IDSIA nano-drone system identification benchmark, "
        "by Busetto, Cereda, Forgione, Maroni, Piga and Palossi (arXiv 2512.14450).",
        terms="The paper calls it open source, but its repository has no licence: do not pass the flights on.",
    ),
}

# From these times on, the IMU columns are straight lines that the data set's resampling drew.
TELEMETRY_DIES_S = {"B9_trefoil_medium_rep13": 38.0, "B2_circle_medium_rep1": 25.0}


@dataclass(frozen=True)
class Flight:
    dataset: str
    split: str  # train, val, test or damaged
    name: str
    size: int  # in bytes. This and the checksum are of the source's file, before any gzip.
    sha256: str

    def path(self, folder: Path) -> Path:
        dataset = DATASETS[self.dataset]
        return folder / self.dataset / self.split / (self.name + dataset.suffix + ".gz" * dataset.gzipped)

    @property
    def usable_s(self) -> float:
        """Use the flight only this long after its first sample."""
        return TELEMETRY_DIES_S.get(self.name, math.inf)


def flights(dataset: str, split: str | None = None) -> list[Flight]:
    with Path(__file__).with_name("manifest.csv").open(newline="") as manifest:
        _, *rows = csv.reader(manifest)
    known = [Flight(source, part, name, int(size), sha256) for source, part, name, size, sha256 in rows]
    return [flight for flight in known if flight.dataset == dataset and split in (None, flight.split)]


def data_folder() -> Path:
    return Path(os.environ.get("DINSIO_DATA") or "data")
