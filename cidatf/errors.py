"""The errors and warnings that users are meant to see."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar


class InputError(ValueError):
    """A flag or file is wrong. The message's first line names it."""


class HeldError(InputError):
    """The model may not go into service. The message says why, and what would let it in."""


class TrainingError(RuntimeError):
    """Training broke down, and no model was saved."""


_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextlib.contextmanager
def noting_warnings() -> Iterator[None]:
    token = _warnings.set([])
    try:
        yield
    finally:
        _warnings.reset(token)


def noted_warnings() -> list[str]:
    """Those of the command so far."""
    return list(dict.fromkeys(_warnings.get() or ()))


def warn(message: str) -> None:
    if (noted := _warnings.get()) is not None:
        noted.append(message)
    print("warning:", message, file=sys.stderr)


def some(items: Iterable[object], limit: int = 8) -> str:
    """Lists the first few items for a message."""
    names = [repr(str(item)) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
