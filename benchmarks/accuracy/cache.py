"""Models that the benchmarks train, each kept in a folder named for everything that made it."""

from __future__ import annotations

import ast
import hashlib
import json
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from ...onboard import DinsioError
from ...onboard.bundled import model_path
from ...onboard.errors import needs_extra
from .suites import Paths, Suite, read_flight

Kind = Literal["ours", "drag_filter", "resnet", "plain_tcn"]
OnProgress = Callable[[str, int, int], None]

ROOT = Path(__file__).parents[2]
MODEL_FILE, WEIGHTS_FILE, RESUME_FILE, TIME_FILE = "model.onnx", "model.safetensors", "resume.safetensors", "time.json"


@dataclass(frozen=True)
class Training:
    name: str
    flights: Paths
    validation: Paths = ()  # by default, held out from `flights`
    kind: Kind = "ours"
    base: Training | str | None = None  # the model that ours calibrates, or whose attitude a baseline is given
    use_labels: bool = True
    trim: str = "auto"
    seed: int = 0
    steps: int | None = None


def with_all_labels(suite: Suite, seed: int, steps: int | None) -> Training:
    """With seed 0, the recipe of the suite's bundled model."""
    return Training(
        f"{suite.name}-all-labels-seed{seed}", suite.train, suite.val, trim=suite.trim, seed=seed, steps=steps
    )


def _source_digests() -> dict[str, str]:
    shared = [
        "training/stretches.py",
        "training/airframe.py",
        "training/checkpoint.py",
        "onboard/settings.py",
        "benchmarks/accuracy/baselines/learning.py",
    ]
    sources = {kind: [*shared, f"benchmarks/accuracy/baselines/{kind}.py"] for kind in get_args(Kind)}
    sources["drag_filter"] += ["benchmarks/accuracy/baselines/tuning.py", "training/known_offsets.py"]
    sources["ours"] = ["training/*.py", "onboard/kernel/observer.py", "onboard/settings.py"]
    return {kind: digest([], patterns) for kind, patterns in sources.items()}


@dataclass(frozen=True)
class Cache:
    root: Path
    # Read once, so that an edit during a long run does not move its folders.
    sources: dict[str, str] = field(default_factory=_source_digests)

    def folder(self, training: Training) -> Path:
        """A folder put here by hand, under the training's bare name, stands in for it."""
        if self.is_given(training):
            return self.root / training.name
        names = {split: [path.name for path in getattr(training, split)] for split in ("flights", "validation")}
        parts = [repr(replace(training, base=None, **names)).encode(), self.sources[training.kind].encode()]
        if training.kind == "ours" and training.base is not None and self.is_finished(training.base):
            parts.append(model_path(self.model(training.base), ".safetensors").read_bytes())
        return self.root / f"{training.name}-{digest(parts)}"

    def model(self, model: Training | str) -> str:
        """As `Odometry` takes it."""
        return model if isinstance(model, str) else str(self.folder(model))

    def is_given(self, training: Training) -> bool:
        return (self.root / training.name).is_dir()

    def is_finished(self, model: Training | str | None) -> bool:
        if not isinstance(model, Training):
            return True
        folder = self.folder(model)
        return (folder / result_file(model.kind)).is_file() and not (folder / RESUME_FILE).exists()

    def fill(self, trainings: Iterable[Training], pool: Executor, on_progress: OnProgress) -> dict[Training, str]:
        """Train what is missing, longest first and each after its base. Returns why any was refused."""
        wanted = [each for training in trainings for each in (training.base, training) if isinstance(each, Training)]
        waiting = [training for training in dict.fromkeys(wanted) if not self.is_finished(training)]
        waiting.sort(key=lambda each: (each.kind != "ours", -len(each.flights), each.use_labels))
        if waiting:
            with needs_extra("train", "Training the models that are not bundled (--no-training skips them)"):
                import torch  # noqa: F401
        planned, running, refusals = len(waiting), {}, {}
        while True:
            for training in [each for each in waiting if self.is_finished(each.base)]:
                waiting.remove(training)
                base = training.base and self.model(training.base)
                running[pool.submit(_train, training, base, self.folder(training))] = training
            if not running:
                return refusals | dict.fromkeys(waiting, "the model that it starts from is missing")
            on_progress("Training models", planned - len(waiting) - len(running), planned)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                training = running.pop(future)
                try:
                    future.result()
                except DinsioError as error:
                    refusals[training] = str(error)


def result_file(kind: Kind) -> str:
    return MODEL_FILE if kind in ("ours", "drag_filter") else WEIGHTS_FILE


def training_time_s(folder: Path) -> tuple[float, float]:
    """On the clock and of CPU. Unknown for a training that was resumed, or made elsewhere."""
    if not (folder / TIME_FILE).is_file():
        return math.nan, math.nan
    times = json.loads((folder / TIME_FILE).read_text())
    return times["wall_s"], times["cpu_s"]


def write_json(path: Path, content: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content))
    partial.replace(path)


def digest(parts: Iterable[bytes], source_patterns: Iterable[str] = ()) -> str:
    return hashlib.sha256(b"".join([*parts, *map(_source, source_patterns)])).hexdigest()[:12]


@cache
def _source(pattern: str) -> bytes:
    """Parsed, so that a changed comment costs no training."""
    return "".join(ast.dump(ast.parse(path.read_bytes())) for path in sorted(ROOT.glob(pattern))).encode()


def _train(training: Training, base: str | None, folder: Path) -> None:
    with needs_extra("train", "Training"):
        import torch

        from ..model_building import Job, build_model
        from .baselines import drag_filter, plain_tcn, resnet

    torch.set_num_threads(1)
    job = Job(
        training.flights,
        training.validation,
        base=base,
        use_labels=training.use_labels,
        trim=training.trim,
        seed=training.seed,
        steps=training.steps,
        read=read_flight,
    )
    builders = {
        "ours": build_model,
        "drag_filter": drag_filter.build,
        "resnet": resnet.build,
        "plain_tcn": plain_tcn.build,
    }
    is_resumed, wall_s, cpu_s = (folder / RESUME_FILE).exists(), time.perf_counter(), time.process_time()
    folder.mkdir(parents=True, exist_ok=True)
    builders[training.kind](job, folder)
    if not is_resumed:
        write_json(folder / TIME_FILE, {"wall_s": time.perf_counter() - wall_s, "cpu_s": time.process_time() - cpu_s})
