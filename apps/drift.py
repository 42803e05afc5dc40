"""Say whether images still look like those that a model knows. Exits with 4 if they do not.

Examples:
  cidatf drift --model=runs/store --images=images/today
  cidatf drift --model=runs/store --images=images/may,images/june --output_dir=runs/summer
"""

import sys
from collections.abc import Sequence
from typing import Any

import cidatf
from apps.common import EXIT_DRIFT, flags_of, run_command
from cidatf.config.using import DriftConfig

FLAGS = flags_of(DriftConfig)


def _drift(**options: Any) -> int:
    return EXIT_DRIFT if cidatf.drift(**options)["needs_action"] else 0


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, _drift, argv)


if __name__ == "__main__":
    sys.exit(main())
