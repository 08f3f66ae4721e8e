"""The binary formats, by their first bytes. Each has a module whose `read` gives the whole log as one batch."""

import io
import re
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError
from .conventions import NO_OPTIONS, LogOptions

MAX_BYTES = 4 << 30


@dataclass(frozen=True)
class BinaryFormat:
    name: str
    magic: bytes  # a regular expression
    module: str  # imported on use, since most need scipy or an extra
    samples: str  # what has to be logged
    vehicle: str | None = None

    def read(self, path: Path, options: LogOptions | None) -> Batch:
        """Without options, only the reference is wanted."""
        if self is not BAG and path.stat().st_size > MAX_BYTES:  # a bag's bulk is images, which stay on disk
            raise DinsioError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for {self.name}: split it")
        read = import_module(f".{self.module}", __package__).read
        try:
            # The libraries print a line for each bad byte. What they skip shows as a gap.
            with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
                whole = read(path, options if self is BAG else options or NO_OPTIONS)
        except (DinsioError, PermissionError, MemoryError):
            raise
        except Exception as error:  # they raise whatever the damage leads to
            raise DinsioError(f"{path} is {self.name}, but cannot be read: {error!r:.200}") from error
        if options and not len(whole.imu):
            raise DinsioError(f"{path} is {self.name} without IMU samples: record {self.samples}")
        return whole


BAG = BinaryFormat("a ROS bag", rb"#ROSBAG V|\x89MCAP0|SQLite format 3\0", "ros", "a sensor_msgs/Imu topic")
FORMATS = (
    BAG,
    BinaryFormat("a Parquet file", rb"PAR1", "idsia", "ax, ay, az, wx, wy, wz", "crazyflie-brushless"),
    BinaryFormat("a uSD log", rb"\xbc[\x01\x02]\0|.tick\(I\),", "usd", "acc.x, y, z and gyro.x, y, z"),
    BinaryFormat("a PX4 log", rb"ULog\x01\x12\x35", "px4", "sensor_combined", "a PX4 vehicle"),
    BinaryFormat("an ArduPilot log", rb"\xa3\x95\x80", "dataflash", "IMU (see LOG_BITMASK)", "an ArduPilot vehicle"),
    BinaryFormat("a MAVLink log", rb"\0.{7}[\xfd\xfe]", "tlog", "HIGHRES_IMU or RAW_IMU", "a MAVLink vehicle"),
)


def binary_format(path: Path) -> BinaryFormat | None:
    if path.is_dir():
        return BAG if (path / "metadata.yaml").is_file() else None
    if not path.is_file():
        raise DinsioError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        head = file.read(64)
    return next((binary for binary in FORMATS if re.match(binary.magic, head, re.DOTALL)), None)
