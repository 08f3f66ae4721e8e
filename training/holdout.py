"""Choose what training must not learn from, so that it can be judged on it."""

from dataclasses import replace

import numpy as np

from .stretches import Stretch, has_ample_labels

MIN_WHOLE_FLIGHTS = 6
ONE_IN = 6
HELD_OUT_PART = (0.45, 0.7)  # of each flight, when there are too few to spare a whole one


def split(stretches: list[Stretch]) -> tuple[list[Stretch], list[Stretch]]:
    """Training and validation. If there are ample labels, validation has only labelled stretches."""
    judges, others = stretches, []
    if has_ample_labels(stretches):
        judges = [stretch for stretch in stretches if stretch.is_labelled]
        others = [stretch for stretch in stretches if not stretch.is_labelled]
    if len(judges) >= MIN_WHOLE_FLIGHTS:
        kept = [stretch for index, stretch in enumerate(judges) if index % ONE_IN != ONE_IN // 2]
        return kept + others, judges[ONE_IN // 2 :: ONE_IN]
    training, validation = [], []
    for stretch in judges:
        # Mocap may cover only part of a flight, and what is held out must lie in that part.
        counts = stretch.airborne & (np.isfinite(stretch.velocity).all(axis=1) | (not stretch.is_labelled))
        flown = np.cumsum(counts) / counts.sum()
        held_out = (flown > HELD_OUT_PART[0]) & (flown < HELD_OUT_PART[1])
        training.append(replace(stretch, scored=~held_out))
        validation.append(replace(stretch, scored=held_out))
    return training + others, validation
