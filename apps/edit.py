"""Change classes, set an operating point, or tidy the example store. Nothing is trained.

Examples:
  cidatf edit --model=runs/store --rename=mug=cup,jug=pitcher --retire=vase --output_dir=runs/tidy
  cidatf edit --model=runs/line --test=parts/checked --good=ok --recall=0.95 --output_dir=runs/95
  cidatf edit --model=savedmodels/base --retire_domain=old_plant --withdraw=labels.csv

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
