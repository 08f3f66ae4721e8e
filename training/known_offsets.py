"""An airframe repeats its offset until a propeller changes. Its model remembers those that training saw repeat."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import cdist
from scipy.stats import norm

from ..onboard.kernel.trim import MAX_KNOWN_OFFSETS
from ..onboard.settings import ModelInfo
from ..onboard.units import Array
from .airframe import TAKEOFF_TICKS, flights_in, labelled_offsets_mps2, takeoff_mps2, took_off
from .stretches import RATE_HZ, Stretch

MIN_FLIGHT_S = 10.0
MIN_FLIGHTS = 6  # fewer do not show how offsets are spread
VERTICAL_MPS = 0.5
ROUND_TRIP_MPS = 0.15
SAME_OFFSET_MPS = 0.08
LOOK_TICKS = TAKEOFF_TICKS * 3 // 4  # a plain mean of this many is as noisy as the trim's rising weights
BASE_BIAS_FLIGHTS = 2  # a base model's take-off bias counts as this many flights

LabelledFlight = tuple[Stretch, slice, Array]  # with the offset that each tick shows


def with_known_offsets(info: ModelInfo, stretches: list[Stretch], base: ModelInfo | None = None) -> ModelInfo:
    """Offsets are stored as the false velocity that they cause. `base` lends its own if these flights repeat them."""
    level = [stretch.turned(np.array(info.mounting)) for stretch in stretches]
    labelled = list(_labelled_flights(level, info))
    known, biases = _from_labels(labelled, info.drag_per_s)
    # A human pilot's take-offs are far less vertical than a position controller's, and big rotors stir more air.
    if len(biases) >= MIN_FLIGHTS:
        miss_mps = _spread(biases - np.median(biases, axis=0), 80)
    else:
        miss_mps = max(_spread(np.array(biases or 0), 80), _wander_mps(labelled))
    settings = replace(
        info.filter,
        trim_std_mps=max(info.filter.trim_std_mps, miss_mps),
        offset_std_mps=max(info.filter.offset_std_mps, np.sqrt(np.mean(np.square(known or 0)))),
    )
    if base is not None and _repeats(known, base):
        # Without labels the base took its take-offs as exact. What they miss by here, its offsets missed by too.
        bias = np.mean([*biases, *[np.array(base.takeoff_bias_mps)] * BASE_BIAS_FLIGHTS], axis=0)
        correction = 0 if np.any(base.takeoff_bias_mps) else bias
        known = [*known, *(np.array(base.known_offsets_mps) - correction)]
    elif len(biases) >= MIN_FLIGHTS:
        bias = np.median(biases, axis=0)
    else:
        known, bias = _from_round_trips(level, info.drag_per_s), np.zeros(2)
    if len(known) < MIN_FLIGHTS:
        return replace(info, filter=settings)
    sample = np.array(known[:: -(-len(known) // MAX_KNOWN_OFFSETS)])
    has_repeated = (cdist(sample, sample) < SAME_OFFSET_MPS).sum(axis=1) > 1
    return replace(
        info,
        filter=replace(settings, offset_std_mps=max(settings.offset_std_mps, np.sqrt(np.mean(np.square(known))))),
        known_offsets_mps=sample[has_repeated].round(4).tolist(),
        takeoff_bias_mps=bias.tolist(),
    )


def _labelled_flights(stretches: list[Stretch], info: ModelInfo) -> Iterator[LabelledFlight]:
    for stretch in stretches:
        for flight in flights_in(stretch):
            if len(offsets_mps2 := labelled_offsets_mps2(stretch, flight, info.drag_law)) >= MIN_FLIGHT_S * RATE_HZ:
                yield stretch, flight, -offsets_mps2 / info.drag_per_s


def _wander_mps(labelled: list[LabelledFlight]) -> float:
    """How far a look as brief as a take-off is from the whole flight's offset."""
    looks = [
        uniform_filter1d(offsets - offsets.mean(axis=0), LOOK_TICKS, axis=0)[::TAKEOFF_TICKS]
        for *_, offsets in labelled
    ]
    return _spread(np.concatenate(looks), 50) if looks else 0.0


def _spread(errors: Array, percent: float) -> float:
    """The deviation of normal errors that would have the same percentile."""
    return float(np.percentile(np.abs(errors), percent) / norm.ppf(0.5 + percent / 200))


def _from_labels(labelled: list[LabelledFlight], drag_per_s: float) -> tuple[list[Array], list[Array]]:
    """Each labelled flight's offset, and by how much each vertical take-off missed it."""
    known, biases = [], []
    for stretch, flight, offsets in labelled:
        known.append(offsets.mean(axis=0))
        if np.linalg.norm(stretch.velocity[flight, :2][:TAKEOFF_TICKS], axis=1).mean() < VERTICAL_MPS:
            biases.append(-takeoff_mps2(stretch.imu[flight]) / drag_per_s - known[-1])
    return known, biases


def _from_round_trips(stretches: list[Stretch], drag_per_s: float) -> list[Array]:
    """Without labels. Where a whole flight's mean agrees with its take-off, it is the less noisy of the two.

    The means are then shifted to agree with the take-offs on average, so the zero of velocity still comes from those.
    """
    means, misses = [], []
    for stretch in stretches:
        for flight in flights_in(stretch):
            implied = -stretch.imu[flight, :2] / drag_per_s
            if took_off(stretch, flight) and len(implied) >= MIN_FLIGHT_S * RATE_HZ:
                miss = -takeoff_mps2(stretch.imu[flight]) / drag_per_s - implied.mean(axis=0)
                if np.linalg.norm(miss) < ROUND_TRIP_MPS:
                    means.append(implied.mean(axis=0))
                    misses.append(miss)
    return [mean + np.median(misses, axis=0) for mean in means[: 10 * MAX_KNOWN_OFFSETS]]


def _repeats(known: list[Array], base: ModelInfo) -> bool:
    if not known or not base.known_offsets_mps:
        return False
    return bool(np.median(cdist(known, base.known_offsets_mps).min(axis=1)) < SAME_OFFSET_MPS)
