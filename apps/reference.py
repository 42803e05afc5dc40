"""Rewrites the tables of flags in a page from their declarations: python -m apps.reference PAGE"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from apps.common import described_flag
from apps.launcher import COMMANDS, app

_SECTION = re.compile(r"(?<=<!-- flags -->\n).*(?=<!-- end of flags -->)", re.DOTALL)


def tables() -> str:
    """One for each set of commands that share flags, the largest set first."""
    takers = defaultdict(list)
    for command in COMMANDS:
        for name, flag in app(command).FLAGS.items():
            is_required = flag.option.required and flag.default is None
            takers[name, described_flag(name, flag)[1], is_required].append(command)
    rows = defaultdict(list)
    for (name, text, is_required), commands in takers.items():
        meaning = re.sub(r"--\w+|\S*<[^>]*>(\S*\w)?", r"`\g<0>`", text) + " Required." * is_required
        rows[tuple(commands)].append(f"| `--{name}` | {meaning} |")
    lines = []
    for group in sorted(rows, key=lambda each: (len(each) == 1, -len(each))):
        if len(group) == 1:
            lines += ["", f"### `{group[0]}`", "", "| flag | meaning |", "|---|---|", *rows[group]]
            continue
        if not lines:
            lines += ["", "### Shared flags", "", "| flag | meaning | commands |", "|---|---|---|"]
        others = [command for command in COMMANDS if command not in group]
        names = f"all but {', '.join(others)}" if len(others) < len(group) else ", ".join(group)
        lines += [f"{row} {names if others else 'all'} |" for row in rows[group]]
    return "\n".join([*lines, "", ""])


def updated(page: str) -> str:
    return _SECTION.sub(lambda _: tables(), page)


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(updated(file.read_text(encoding="utf-8")), encoding="utf-8")
