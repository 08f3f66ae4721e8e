"""`bench accuracy` on one suite: get the models, measure the flights, and lay out the tables."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...onboard import DinsioError
from ...onboard.bundled import model_path
from ...onboard.model import Model
from . import checks, comparisons
from .cache import Cache, OnProgress, Training, with_all_labels
from .measurement import Models, measure
from .suites import Paths, Suite, flight_name
from .tables import Table
from .workers import in_parallel

OTHER_LABS = Path("formats", "crazyflie_usd")


@dataclass(frozen=True)
class Options:
    data: Path
    cache: Cache
    split: str = "test"
    steps: int | None = None
    may_train: bool = True


def suite_tables(
    suite: Suite, model: str | None, options: Options, pool: Executor, on_progress: OnProgress
) -> list[Table]:
    """With no `model`, ours is trained too."""
    ours = model or with_all_labels(suite, 0, options.steps)
    if model:
        _flights(suite, model, options.split)  # refuse before anything is trained
    models = _models(suite, ours, options, pool, on_progress)
    paths = _flights(suite, models.ours, options.split)
    flights = in_parallel(partial(measure, suite, models), paths, pool, "Scoring flights", on_progress)
    title = f"{suite.name}/{options.split}, model `{Path(models.ours).name}`"
    tables = [
        comparisons.means(suite, flights, title + (f", a trial of {options.steps} steps" if options.steps else "")),
        comparisons.by_intensity(flights),
        comparisons.by_flight(flights),
        checks.cruise_check(suite, models.ours, flights),
        checks.velocity_coverage(suite, flights),
        checks.position_uncertainty(flights),
        checks.outage(suite, flights),
    ]
    if suite.name == "nanobench":
        tables.append(checks.phases(flights))
    if options.split == "test" and suite.name == "idsia":
        tables.append(comparisons.idsia_horizons(suite, models.ours))
    if options.split == "test" and suite.name == "nanobench" and (options.data / OTHER_LABS).is_dir():
        tables.append(comparisons.other_labs(options.data / OTHER_LABS))
    return tables


def _models(suite: Suite, ours: Training | str, options: Options, pool: Executor, on_progress: OnProgress) -> Models:
    cache, same_split = options.cache, with_all_labels(suite, 0, options.steps)
    baselines = {
        "drag_filter": replace(same_split, name=f"{suite.name}-drag-filter", kind="drag_filter", steps=None),
        "resnet": replace(same_split, name=f"{suite.name}-resnet", kind="resnet", base=ours),
    }
    if not options.may_train:
        if isinstance(ours, Training) and not cache.is_finished(ours):
            raise DinsioError(f"{cache.folder(ours)} is not trained yet: leave out --no-training, or give --model")
        return Models(cache.model(ours))
    for training, refusal in cache.fill(baselines.values(), pool, on_progress).items():
        raise DinsioError(f"{training.name} could not be trained: {refusal}")
    return Models(cache.model(ours), **{name: cache.model(training) for name, training in baselines.items()})


def _flights(suite: Suite, model: str, split: str) -> Paths:
    held_out = [flight_name(Path(name)) for name in Model(model).info.training.get("validation_logs", ())]
    paths = suite.test if split == "test" else suite.val or tuple(p for p in suite.train if flight_name(p) in held_out)
    if not paths:
        raise DinsioError(
            f"{suite.name} has no val split, and {model_path(model).name} held out none of its training flights: "
            "use --retrain, or a --model that was trained on them"
        )
    return paths
