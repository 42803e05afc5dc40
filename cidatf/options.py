"""Options as Python programs write them: by a mistyped name, or in a flag's own syntax."""

import dataclasses
import difflib
import functools
import inspect
import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from absl import flags

from cidatf.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PARSERS: dict[Any, Any] = {
    bool: flags.BooleanParser(),
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    Sequence: flags.ListParser(),
}


def refuse_unknown(where: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{where} got an unexpected keyword argument {name!r}{hint}")


def suggesting(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes the error for a mistyped keyword name the right one."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        refuse_unknown(f"{function.__name__}()", options, known)
        return function(*args, **options)

    return checked


def parse_list(text: str) -> list[str]:
    try:
        return _PARSERS[Sequence].parse(text)
    except ValueError as error:
        raise InputError(str(error)) from error


def parse_fields(config: Any) -> None:
    """Reads the text in a frozen dataclass's numbers, switches and lists as the flags would."""
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        kinds = [typing.get_origin(field.type), field.type, *typing.get_args(field.type)[:1]]
        kind = next((kind for kind in kinds if kind in _PARSERS), None)
        if isinstance(value, str) and kind:
            try:
                value = _PARSERS[kind].parse(value)
            except ValueError as error:
                raise InputError(f"--{field.name}={value}: {error}") from error
        elif isinstance(value, os.PathLike):
            value = [value] if kind is Sequence else os.fspath(value)
        elif isinstance(value, Mapping) and kind is Sequence:
            value = [f"{key}={item}" for key, item in value.items()]
        object.__setattr__(config, field.name, value)
