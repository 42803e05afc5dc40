"""Show how a model does on each domain, what it holds, and each step that led to it.

Examples:
  cidatf inspect --model=savedmodels/base
  cidatf inspect --model=savedmodels/base --page=domains.html --labels=labels.csv
  cidatf inspect --model=savedmodels/base/3 --json
"""

# The folder has no __init__.py, so it never hides the standard library's `inspect`.

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import InspectConfig

FLAGS = flags_of(InspectConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.inspect, argv)


if __name__ == "__main__":
    sys.exit(main())
