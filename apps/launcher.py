"""`cidatf NAME ...`, the installed spelling of `python -m apps.NAME ...`."""

import sys

from apps import (
    adopt,
    benchmark,
    cida,
    discover,
    drift,
    edit,
    evaluate,
    export,
    f2l,
    inspect,
    predict,
    review,
    tune,
)
from apps.common import EXIT_BAD_INPUT, tolerate_any_text

COMMANDS = {
    "cida": cida,
    "adopt": adopt,
    "f2l": f2l,
    "predict": predict,
    "drift": drift,
    "discover": discover,
    "review": review,
    "evaluate": evaluate,
    "edit": edit,
    "export": export,
    "inspect": inspect,
    "tune": tune,
    "benchmark": benchmark,
}


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name in COMMANDS:
        return COMMANDS[name].main(arguments)
    tolerate_any_text()
    asked = name in ("--help", "-h")
    lines = [f"  {key:<10}{str(app.__doc__).splitlines()[0]}" for key, app in COMMANDS.items()]
    print(
        "usage: cidatf COMMAND [--help]\n",
        *lines,
        sep="\n",
        file=sys.stdout if asked else sys.stderr,
    )
    return 0 if asked else EXIT_BAD_INPUT
