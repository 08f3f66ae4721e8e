"""Expected failures, which the command prints as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class DinsioError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DinsioError(f'{purpose} needs {error.name}: in the dinsio checkout, pip install ".[{extra}]"') from error
