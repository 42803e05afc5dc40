"""`cidatf NAME ...`, the installed spelling of `python -m apps.NAME ...`."""

import importlib
import sys
from types import ModuleType

from apps.common import EXIT_BAD_INPUT, tolerate_any_text

# In the order of the user's loop.
COMMANDS = (
    *("cida", "adopt", "f2l", "edit", "distill", "drift", "discover", "review", "evaluate"),
    *("promote", "rollback", "predict", "export", "inspect", "tune", "benchmark"),
)


def app(name: str) -> ModuleType:
    return importlib.import_module(f"apps.{name}" + ".__main__" * (name == "inspect"))


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name in COMMANDS:
        return app(name).main(arguments)
    tolerate_any_text()
    asked = name in ("--help", "-h")
    lines = [f"  {key:<10}{str(app(key).__doc__).splitlines()[0]}" for key in COMMANDS]
    print(
        "usage: cidatf COMMAND [--help]\n",
        *lines,
        sep="\n",
        file=sys.stdout if asked else sys.stderr,
    )
    return 0 if asked else EXIT_BAD_INPUT
