"""Put the previous model back in service, as a new highest version.

Examples:
  cidatf rollback --model=savedmodels/base
  cidatf rollback --model=savedmodels/base --to=2
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import RollbackConfig

FLAGS = flags_of(RollbackConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.rollback, argv)


if __name__ == "__main__":
    sys.exit(main())
