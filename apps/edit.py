"""Rename, merge or retire classes, with no data and no training.

Example:
  cidatf edit --model=runs/store --rename=mug=cup,jug=pitcher --retire=vase --output_dir=runs/tidy

Classes that end up with one name are merged.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import RUN_FLAGS, Flags, names, run_command
from cidatf.config import EditConfig

_SHARED = "model output_dir export export_dir overwrite force require quiet"
FLAGS: Flags = {
    "rename": (names, "OLD=NEW pairs."),
    "retire": (names, "The classes that the model is no longer to give."),
    **{name: RUN_FLAGS[name] for name in _SHARED.split()},
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, EditConfig, FLAGS, cidatf.edit, argv)


if __name__ == "__main__":
    sys.exit(main())
