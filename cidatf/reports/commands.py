"""Commands for the user to run next. Their paths are quoted for a shell."""

import os
import shlex

from cidatf.config.values import PathLike


def command(name: str, **flags: PathLike | None) -> str:
    words = (f"--{flag}={shlex.quote(os.fspath(value))}" for flag, value in flags.items() if value)
    return " ".join(["cidatf", name, *words])
