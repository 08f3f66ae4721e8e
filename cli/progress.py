"""Progress bars for long jobs, or a plain line each tenth without a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stages(quiet: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that takes a stage's name, the work done and the work planned."""
    from rich.console import Console
    from rich.progress import Progress

    console, tasks, tenths = Console(stderr=True, quiet=quiet), {}, {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def on_progress(stage: str, done: int, planned: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=planned)
            if not console.is_terminal and tenths.get(stage, 0) != 10 * done // planned:
                tenths[stage] = 10 * done // planned
                console.out(f"{stage}: {done} of {planned}")

        yield on_progress
