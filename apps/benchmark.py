"""Compare methods over tasks and seeds, in tables and plots beside the papers' figures.

Examples:
  cidatf benchmark --flagfile configs/benchmarks/office31.cfg --data_dir=data
  cidatf benchmark --flagfile configs/benchmarks/digits.cfg --only=tuned,SHOT --seeds=1,2
  cidatf benchmark --flagfile configs/benchmarks/digits.cfg --method='mine: --method=mine.py:adapt'

Finished runs are skipped, and tasks that lack their data are named. See docs/results.md.
"""

import argparse
import functools
import itertools
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

import cidatf
from apps import cida, f2l
from apps.common import Flag, flags_of, parse, run_command
from cidatf.config.experiments import BenchmarkConfig
from cidatf.config.options import Option
from cidatf.errors import InputError

_LINES = {
    "task": "'NAME: FLAGS', once for each task. 'then' joins upgrades in a row.",
    "method": "'NAME: FLAGS', once for each method.",
    "common": "FLAGS of every run, which tasks and then methods override.",
    "published": "'METHOD: FIGURES': a paper's, as 72.2/72.6 for each task, or -.",
}
FLAGS = {
    **{name: Flag(flags.DEFINE_multi_string, Option(text)) for name, text in _LINES.items()},
    **flags_of(BenchmarkConfig),
}
_MOST_SEEDS = {"most_seeds": Flag(flags.DEFINE_integer, Option("Takes only so many seeds."))}


def _named(flag: str, lines: Sequence[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, _, rest in (line.partition(":") for line in lines or ()):
        if not name.strip() or name.lstrip().startswith("-") or " --" in name:
            raise InputError(f"--{flag} is written 'NAME: ...', got {name!r}")
        if name.strip() in named:
            raise InputError(f"--{flag}: {name.strip()!r} is given twice")
        named[name.strip()] = rest
    return named


def _benchmark(folder: Path, **options: Any) -> object:
    """Turns the lines of flags into options. A flagfile among them is looked up in `folder`."""
    described = {**(f2l if options.get("command") == "f2l" else cida).FLAGS, **_MOST_SEEDS}

    def placed(word: str) -> str:
        flag, _, path = word.partition("=")
        return f"{flag}={folder / path}" if flag == "--flagfile" else word

    def steps(where: str, line: str) -> list[dict[str, Any]]:
        try:
            runs = itertools.groupby(map(placed, shlex.split(line)), lambda word: word == "then")
            parsed = [parse(described, list(words)) for joins, words in runs if not joins] or [{}]
        except (flags.Error, InputError, ValueError) as error:
            raise InputError(f"{where}: {error}") from error
        if len(parsed) > 1 and not where.startswith("--task"):
            raise InputError(f"{where}: 'then' belongs in a --task")
        return parsed

    tasks, methods, published = (
        _named(f, options.pop(f, None)) for f in ("task", "method", "published")
    )
    return cidatf.benchmark(
        common=steps("--common", " ".join(options.pop("common", ())))[0],
        tasks={name: steps(f"--task={name}", line) for name, line in tasks.items()},
        methods={name: steps(f"--method={name}", line)[0] for name, line in methods.items()},
        published={name: line.split() for name, line in published.items()},
        **options,
    )


def main(argv: Sequence[str] | None = None) -> int:
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--flagfile", nargs="?")
    folder = Path(finder.parse_known_args(argv)[0].flagfile or "").parent
    return run_command(__doc__, FLAGS, functools.partial(_benchmark, folder), argv)


if __name__ == "__main__":
    sys.exit(main())
