"""`cidatf NAME ...`, the installed spelling of `python -m apps.NAME ...`."""

import sys

from apps import benchmark, cida, discover, drift, evaluate, export, f2l, predict, review, tune
from apps.common import EXIT_BAD_INPUT, tolerate_any_text

COMMANDS = {
    "cida": cida,
    "f2l": f2l,
    "tune": tune,
    "predict": predict,
    "drift": drift,
    "discover": discover,
    "review": review,
    "evaluate": evaluate,
    "export": export,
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
