"""Several click options that a command receives as one dataclass."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from typing import Any

Command = Callable[..., Any]


def option_group(argument: str, kind: type, options: Sequence[Callable[..., Any]]) -> Callable[[Command], Command]:
    """A decorator that adds the options, one for each field of `kind`, and passes them on as `argument`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(*arguments: Any, **values: Any) -> Any:
            group = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
            return command(*arguments, **values, **{argument: group})

        for option in reversed(options):
            gather = option(gather)
        return gather

    return decorate
