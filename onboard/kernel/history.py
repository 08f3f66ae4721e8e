"""The network's past activations, in a ring outside the graph so that a tick copies only what it reads."""

from typing import Any

from .jit import compiled


@compiled
def roll_history(tick: int, lags: Any, present: Any, history: Any, past: Any) -> None:
    """Store what tick number `tick` computed, and gather what the next one reads."""
    blocks, depth, width = history.shape
    for block in range(blocks):
        newest = history[block, tick % depth]
        for channel in range(width):
            newest[channel] = present[block, channel]
        for tap in range(lags.shape[1]):
            source = history[block, (tick + 1 - lags[block, tap]) % depth]
            target = past[block, tap * width :]
            for channel in range(width):
                target[channel] = source[channel]
