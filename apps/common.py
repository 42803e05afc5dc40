"""What every command shares: flag parsing, help, and errors as a message and an exit code."""

import dataclasses
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from cidatf.config import AUGMENTATIONS, FROM_SCRATCH, POOLINGS, PRETRAINED, SCALINGS, is_withheld
from cidatf.data.text import read_lines
from cidatf.errors import InputError, TrainingError
from cidatf.results import Run

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_FAILED_VERDICT, EXIT_DRIFT, EXIT_INTERRUPTED = 1, 2, 3, 4, 130

text, names, repeated = flags.DEFINE_string, flags.DEFINE_list, flags.DEFINE_multi_string
integer, number, switch = flags.DEFINE_integer, flags.DEFINE_float, flags.DEFINE_boolean

Flags = Mapping[str, tuple[Callable[..., Any], str]]

READING_FLAGS: Flags = {
    "data_dir": (text, "The folder under which relative data paths are looked up."),
    "data_hint": (text, "For flagfiles: what to tell a user whose data is missing."),
    "cache_dir": (text, "Where backbones and their features are kept. Default: ~/.cache/cidatf."),
    "cache_limit": (number, "The gigabytes that the cache may take."),
    "pixel_range": (text, "Black and white in images that are not 8-bit, as in 0..4095."),
    "label_column": (text, "The column of a list that holds the labels."),
    "aliases": (names, "Other spellings of classes, as OTHER=NAME pairs."),
    "skip_bad_images": (switch, "Name unreadable images and go on without them."),
    "quiet": (switch, "Print only errors and warnings."),
}
IMAGE_FLAGS: Flags = {
    n: READING_FLAGS[n] for n in READING_FLAGS if n not in ("aliases", "data_hint", "label_column")
}

RUN_FLAGS: Flags = {
    "source": (text, "Labeled images to train a first model on."),
    "model": (text, "An earlier run's --output_dir to go on from. It is only read."),
    "output_dir": (text, "Where the model, metrics and logs go."),
    "recipe": (text, "'tuned', or 'paper' for the method as published."),
    "seed": (integer, "Fixes every random choice."),
    "backbone": (
        text,
        f"{', '.join([*PRETRAINED, *FROM_SCRATCH])}, a keras-hub preset or a .keras file.",
    ),
    "finetune": (switch, "Train the pretrained backbone too. Slow without a GPU."),
    "all_images": (switch, "Show a frozen backbone all of a large domain, and not a sample."),
    "feature_layer": (text, "The backbone's layer that gives the features. Default: its output."),
    "scaling": (text, f"The pixel values that the backbone expects: {', '.join(SCALINGS)}."),
    "pooling": (text, f"How its output becomes one vector: {', '.join(POOLINGS)}."),
    "image_size": (integer, "The side that images are resized to. Default: from the source."),
    "channels": (integer, "1 for grey, 3 for colour. Default: from the source."),
    "contrast": (text, "'local' makes small images alike in any light, and 'plain' does not."),
    "augment": (names, f"'auto', 'none', or some of {','.join(AUGMENTATIONS)}."),
    "effort": (number, "Scales every stage's number of steps."),
    "learning_rate": (number, "Replaces the recipe's learning rates."),
    "precision": (text, "'float32', or 'mixed_bfloat16' for recent GPUs."),
    "export": (switch, "Export a SavedModel."),
    "export_dir": (text, "Where exports go. Default: savedmodels/<name of the first run>."),
    "overwrite": (switch, "Replace the run in --output_dir."),
    "shared_classes": (names, "Benchmarks: the known classes to keep in labeled data."),
    "force": (switch, "Export, and go on, even after a failed verdict."),
    "require": (text, "The least verdict that is exported: 'doubtful', or 'ok' when unattended."),
    "report": (switch, "Write report.html."),
    **READING_FLAGS,
}

# Help shows a command's everyday flags first: those that are in none of these groups.
_GROUPS = {
    "The network of a first model": "backbone finetune feature_layer scaling pooling image_size "
    "channels contrast",
    "Training": "reject effort all_images seed augment learning_rate precision "
    "memory_size memory_cap",
    "Outputs": "export export_dir report overwrite force require quiet",
    "Reading data": "data_dir aliases label_column pixel_range skip_bad_images cache_dir "
    "cache_limit data_hint",
    "Research": "recipe method alignment bobu_lambda specialist_init shared_classes new_classes "
    "num_shots junk without confident_share oracle_share threshold give_source",
}
_FEW_FLAGS = 20


def tolerate_any_text() -> None:
    """A Windows pipe has no λ, and none of many class names' letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run_command(
    usage: str | None,
    config: type,
    described: Flags,
    job: Callable[..., object],
    argv: Sequence[str] | None,
) -> int:
    """Parses the flags, whose defaults are those of the `config` dataclass, and calls the job."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    tolerate_any_text()
    fields = dataclasses.fields(config)
    defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    try:
        if not arguments or {"--help", "-help", "-h"} & set(arguments):
            print(_help(usage or "", described, defaults))
            return 0 if arguments else EXIT_BAD_INPUT
        # The config names a missing flag better than Python would.
        options = dict.fromkeys(described.keys() - defaults.keys()) | parse(described, arguments)
        result = job(**options)
    except (flags.Error, InputError) as error:
        return _fail(error, EXIT_BAD_INPUT)
    except (TrainingError, OSError) as error:
        return _fail(error, EXIT_FAILURE)
    except MemoryError as error:
        return _fail(f"out of memory: {error}", EXIT_FAILURE)
    except KeyboardInterrupt:
        return _fail("interrupted; the same command goes on from here", EXIT_INTERRUPTED)
    manners = str(options.get("require")), bool(options.get("force"))
    if isinstance(result, Run) and is_withheld(result.verdict, *manners):
        reason = result.metrics["verdict"]["reasons"][0]
        return _fail(
            f"the verdict is {result.verdict!r}, so the result was not exported. {reason}",
            EXIT_FAILED_VERDICT,
        )
    return result if isinstance(result, int) else 0


def parse(described: Flags, arguments: list[str]) -> dict[str, Any]:
    """The values of the flags that are given."""
    values = flags.FlagValues()
    for name, (define, description) in described.items():
        define(name, None, description, flag_values=values)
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


def _help(usage: str, described: Flags, defaults: Mapping[str, Any]) -> str:
    def line(name: str) -> str:
        define, description = described[name]
        default = ",".join(map(str, defaults[name])) if define is names else defaults.get(name)
        spelling = f"--[no]{name}" if default is True else f"--{name}"
        shown = "" if default in (None, "") or default is False else f" Default: {default}."
        return f"  {spelling:<20}{description}{shown}"

    titles = _GROUPS if len(described) > _FEW_FLAGS else ["Reading data"]
    groups = {title: [n for n in _GROUPS[title].split() if n in described] for title in titles}
    grouped = {name for group in groups.values() for name in group}
    everyday = [name for name in described if name not in grouped]
    everyday.sort(key=lambda name: name not in ("source", "model"))
    lines = [usage.strip(), "", "Flags:", *map(line, everyday)]
    lines.append(f"  {'--flagfile':<20}A file of --name=value lines. Later flags override it.")
    for title, group in groups.items():
        lines += ["", f"{title}:", *map(line, group)] if group else []
    return "\n".join(lines)
