"""Put a held model in service, if labels show that its claims hold. Exits with 3 if they do not.

Examples:
  cidatf promote --model=runs/store --labels=compare.csv
  cidatf promote --model=runs/store --images=images/store

The first shows each claim, and how many more labels it needs. The second makes a new page to label.
"""

import sys
from collections.abc import Sequence
from typing import Any

import cidatf
from apps.common import EXIT_HELD, flags_of, run_command
from cidatf.config.using import PromoteConfig

FLAGS = flags_of(PromoteConfig)


def _promote(**options: Any) -> int:
    return 0 if cidatf.promote(**options).in_service else EXIT_HELD


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, _promote, argv)


if __name__ == "__main__":
    sys.exit(main())
