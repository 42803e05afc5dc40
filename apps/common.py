"""What every command shares: flag parsing, help, and errors as a message and an exit code."""

import io
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from cidatf.config.options import Config, Option, declared, kind_of
from cidatf.config.shared import GROUPS, READING
from cidatf.data.text import read_lines
from cidatf.errors import HeldError, InputError, TrainingError
from cidatf.results import Run

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_HELD, EXIT_DRIFT, EXIT_INTERRUPTED = 1, 2, 3, 4, 130

Flags = Mapping[str, "Flag"]

_DEFINERS: dict[Any, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    Sequence: flags.DEFINE_list,
    None: flags.DEFINE_string,
}
# With more, --help puts the rarer flags under headings.
_FEW_FLAGS = 20


class Flag(NamedTuple):
    define: Callable[..., Any]
    option: Option
    default: Any = None


def flags_of(config: type[Config], without: Collection[str] = ()) -> Flags:
    return {
        name: Flag(_DEFINERS[kind_of(field)], option, field.default)
        for name, (field, option) in declared(config).items()
        if option.is_flag and name not in without
    }


def tolerate_any_text() -> None:
    """A Windows pipe has no λ, and none of many class names' letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run_command(
    usage: str | None,
    described: Flags,
    job: Callable[..., object],
    argv: Sequence[str] | None,
) -> int:
    """Parses the flags and calls the job, which may return the exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    tolerate_any_text()
    try:
        if not arguments or {"--help", "-help", "-h"} & set(arguments):
            print(_help(usage or "", described))
            return 0 if arguments else EXIT_BAD_INPUT
        # The config names a missing flag better than Python would.
        needed = {name: flag.default for name, flag in described.items() if flag.option.required}
        options = needed | parse(described, arguments)
        result = job(**options)
    except HeldError as error:
        return _fail(error, EXIT_HELD)
    except (flags.Error, InputError) as error:
        return _fail(error, EXIT_BAD_INPUT)
    except (TrainingError, OSError) as error:
        return _fail(error, EXIT_FAILURE)
    except MemoryError as error:
        return _fail(f"out of memory: {error}", EXIT_FAILURE)
    except KeyboardInterrupt:
        return _fail("interrupted; the same command goes on from here", EXIT_INTERRUPTED)
    if isinstance(result, Run) and result.held:
        reasons = [*result.metrics["service"]["reasons"], *result.metrics["verdict"]["reasons"][:1]]
        return _fail(f"the model is held. {' '.join(reasons)}", EXIT_HELD)
    if isinstance(result, Run) and result.verdict == "failed" and not options.get("force"):
        return _fail(
            f"the verdict is 'failed'. {result.metrics['verdict']['reasons'][0]}", EXIT_HELD
        )
    return result if isinstance(result, int) else 0


def parse(described: Flags, arguments: list[str]) -> dict[str, Any]:
    """The values of the flags that are given."""
    values = flags.FlagValues()
    for name, flag in described.items():
        flag.define(name, None, flag.option.help, flag_values=values)
    if stray := values(["cidatf", *_expanded(arguments)])[1:]:
        raise InputError(f"unexpected {stray[0]!r}: flags are written --name=value")
    return {name: values[name].value for name in described if values[name].present}


def _expanded(arguments: Sequence[str], within: Sequence[Path] = ()) -> Iterator[str]:
    """With each flagfile's lines in its place. absl would read those in the locale's encoding."""
    remaining = iter(arguments)
    for argument in remaining:
        if not (match := re.fullmatch(r"--?flagfile(?:=(.*))?", argument)):
            yield argument
            continue
        path = Path(match[1] or next(remaining, "")).expanduser()
        if path.resolve() in within:
            raise InputError(f"--flagfile: {str(path)!r} includes itself")
        try:
            lines = [line.strip() for line in read_lines(path)]
        except (InputError, OSError) as error:
            raise InputError(f"--flagfile: {error}") from error
        lines = [line for line in lines if line and not line.startswith(("#", "//"))]
        for line in lines:
            # A shell would strip these, but in a flagfile they would become part of the value.
            if re.search(r"""^[^=]*=(["'])[^,]*\1$|\s#\s""", line):
                raise InputError(f"--flagfile: remove the quotes or the comment from {line!r}")
        yield from _expanded(lines, [*within, path.resolve()])


def _fail(error: object, code: int) -> int:
    print("error:", error, file=sys.stderr)
    return code


def described_flag(name: str, flag: Flag) -> tuple[str, str]:
    """Its spelling, and its meaning with its default."""
    define, option, default = flag
    default = ",".join(map(str, default)) if define is flags.DEFINE_list else default
    spelling = f"--[no]{name}" if default is True else f"--{name}"
    shown = "" if default in (None, "") or default is False else f" Default: {default}."
    return spelling, option.description + shown


def _help(usage: str, described: Flags) -> str:
    def line(name: str) -> str:
        return "  {:<20}{}".format(*described_flag(name, described[name]))

    titles = GROUPS if len(described) > _FEW_FLAGS else [READING]
    everyday = [name for name, flag in described.items() if flag.option.group not in titles]
    everyday.sort(
        key=lambda n: (
            n not in ("source", "model"),
            n == "output_dir" or bool(described[n].option.group),
        )
    )
    lines = [usage.strip(), "", "Flags:", *map(line, everyday)]
    lines.append(f"  {'--flagfile':<20}A file of --name=value lines. Later flags override it.")
    for title in titles:
        group = [name for name, flag in described.items() if flag.option.group == title]
        lines += ["", f"{title}:", *map(line, group)] if group else []
    return "\n".join(lines)
