"""Weights and their description in one safetensors file, which cannot hold code."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..onboard import DinsioError
from ..onboard.bundled import model_path
from ..onboard.model import require_sound
from ..onboard.settings import ModelInfo, require_format
from .lora import add_adapters, has_adapters
from .network import Network, Shape

FORMAT_VERSION = 2
SUFFIX = ".safetensors"


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    info: ModelInfo

    def merged_weights(self) -> dict[str, Tensor]:
        """The state of a plain network that computes the same."""
        return {name: attrgetter(name)(self.network).detach() for name in Network(self.network.shape).state_dict()}

    def save(self, path: Path) -> None:
        description = {
            "shape": asdict(self.network.shape),
            "adapters": has_adapters(self.network),
            "model": self.info.to_json(),
        }
        write_tensors(path, self.network.state_dict(), description)

    @classmethod
    def load(cls, model: str | Path) -> Checkpoint:
        """From a bundled name, a training folder, a checkpoint, or the .onnx file beside one."""
        path = model_path(Path(model).with_suffix(SUFFIX) if str(model).endswith(".onnx") else model, SUFFIX)
        tensors, description = read_tensors(path)
        try:
            shape, info = Shape(**description["shape"]), ModelInfo.from_json(description["model"], str(path))
            # The shape is checked first, so that a damaged one cannot ask for gigabytes.
            if shape.hidden * shape.kernel * shape.width * len(shape.dilations) > path.stat().st_size:
                raise ValueError("the shape is larger than the file")
            network = Network(shape)
            if description["adapters"]:
                add_adapters(network)
            network.load_state_dict(tensors)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise DinsioError(f"{path} holds no finished dinsio network") from error
        require_sound(replace(info, lags=shape.lags), path)
        return cls(network.eval(), info)


def write_tensors(path: Path, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    metadata = {"dinsio": json.dumps({"format_version": FORMAT_VERSION, **description})}
    write_whole(path, save({name: tensor.detach().cpu().clone() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            description = json.loads(file.metadata()["dinsio"])
            version, names = float(description.pop("format_version")), file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise DinsioError(f"{path} is not a dinsio checkpoint") from error
    require_format(version, FORMAT_VERSION, str(path))
    return tensors, description


def write_whole(path: Path, content: bytes) -> None:
    """A kill leaves the old file or the new one, never half of either."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
