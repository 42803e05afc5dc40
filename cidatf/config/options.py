"""An option is declared once, as a field of a config. Flags, keywords and help come from there."""

import dataclasses
import difflib
import functools
import inspect
import math
import os
import re
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from absl import flags

from cidatf.errors import InputError, some

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PARSERS: dict[Any, Any] = {
    bool: flags.BooleanParser(),
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    Sequence: flags.ListParser(),
}

# A Path keeps only one of its two slashes. One letter is a drive of Windows.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


@dataclasses.dataclass(frozen=True)
class Option:
    """What a field's type and default leave unsaid.

    Attributes:
        group: Its heading in a long --help. Everyday options have none.
        distinct: Whether it is a list of names, in which a repeat means nothing.
        is_flag: If not, only Python can give it.
    """

    help: str
    group: str = ""
    choices: Collection[object] = ()
    least: float | None = None
    most: float = math.inf
    required: bool = False
    distinct: bool = False
    is_flag: bool = True

    @property
    def description(self) -> str:
        return self.help + f" One of {', '.join(map(str, self.choices))}." * bool(self.choices)

    def check(self, name: str, value: Any) -> None:
        if value is None or (self.required and isinstance(value, str) and not value):
            require(not self.required, f"--{name} is required")
        elif self.choices:
            one_of(name, value, self.choices)
        elif self.least is not None:
            span = f"{self.least} to {self.most}"
            span = span if self.most < math.inf else f"at least {self.least}"
            is_within = self.least <= value <= self.most and math.isfinite(value)
            require(is_within, f"--{name} must be {span}, got {value}")


def option(default: Any, help: str, group: str = "", **rules: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(help, group, **rules)})


def required(help: str, **rules: Any) -> Any:
    return option(None, help, required=True, **rules)


def declared(config: Any) -> dict[str, tuple[dataclasses.Field[Any], Option]]:
    return {field.name: (field, field.metadata["option"]) for field in dataclasses.fields(config)}


def kind_of(field: dataclasses.Field[Any]) -> Any:
    """bool, int, float or Sequence, or else None for what a flag gives as text."""
    kinds = [typing.get_origin(field.type), field.type, *typing.get_args(field.type)[:1]]
    return next((kind for kind in kinds if kind in _PARSERS), None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Options that are checked once, and then frozen. A value may be written as its flag's."""

    def __post_init__(self) -> None:
        for name, (field, rules) in declared(self).items():
            value = _parsed(name, getattr(self, name), kind_of(field))
            value = tuple(dict.fromkeys(map(str, value))) if rules.distinct else value
            rules.check(name, value)
            if name.endswith(("_dir", "output")) and _URL.match(str(value)):
                raise InputError(
                    f"--{name}: {value!r} is no path on this machine. Name a local folder, and "
                    "copy it from or to the bucket yourself"
                )
            object.__setattr__(self, name, value)


def _parsed(name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, str) and kind:
        try:
            return _PARSERS[kind].parse(value)
        except ValueError as error:
            raise InputError(f"--{name}={value}: {error}") from error
    if isinstance(value, os.PathLike):
        return [value] if kind is Sequence else os.fspath(value)
    if isinstance(value, Mapping) and kind is Sequence:
        return [f"{key}={item}" for key, item in value.items()]
    return value


def parse_list(text: str) -> list[str]:
    try:
        return _PARSERS[Sequence].parse(text)
    except ValueError as error:
        raise InputError(str(error)) from error


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def one_of(flag: str, value: object, choices: Collection[object]) -> None:
    require(value in choices, f"--{flag} must be one of {some(choices)}, got {value!r}")


def refuse_unknown(where: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{where} got an unexpected keyword argument {name!r}{hint}")


def takes(
    config: type[Config],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Spells out a function's `**options` as the config's, in its signature and its docstring."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        own, options = inspect.signature(function), declared(config)
        parameters = {n: p for n, p in own.parameters.items() if p.kind != p.VAR_KEYWORD}
        for name, (field, _) in options.items():
            details = {"default": field.default, "annotation": field.type}
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **details)
            parameters.setdefault(name, keyword)

        @functools.wraps(function)
        def checked(*args: Arguments.args, **given: Arguments.kwargs) -> Result:
            refuse_unknown(f"{function.__name__}()", given, parameters)
            return function(*args, **given)

        lines = "".join(f"    {name}: {options[name][1].description}\n" for name in parameters)
        text = inspect.getdoc(function) or ""
        checked.__doc__ = text.replace("Returns:", f"Args:\n{lines}\nReturns:", 1)
        signature = own.replace(parameters=list(parameters.values()))
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate
