"""Train a small, fast student on a large model's answers, and serve that in its place.

Example:
  cidatf distill --model=runs/store --images=images/store --output_dir=runs/small \\
    --export_dir=savedmodels/edge

The student sees only --images, so give some of every domain and class that it must know.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.learning import DistillConfig

FLAGS = flags_of(DistillConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.distill, argv)


if __name__ == "__main__":
    sys.exit(main())
