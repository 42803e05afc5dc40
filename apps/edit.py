"""Rename, merge or retire classes, or set an operating point. Nothing is trained.

Examples:
  cidatf edit --model=runs/store --rename=mug=cup,jug=pitcher --retire=vase --output_dir=runs/tidy
  cidatf edit --model=runs/line --test=parts/checked --good=ok --recall=0.95 --output_dir=runs/95

Classes that end up with one name are merged.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.learning import EditConfig

FLAGS = flags_of(EditConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.edit, argv)


if __name__ == "__main__":
    sys.exit(main())
