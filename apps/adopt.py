"""Start from a classifier of your own, with no training data.

Examples:
  cidatf adopt --classifier=cups.keras --class_names=cup,mug --images=images --output_dir=runs/base
  cidatf adopt --predictions=answers.csv --images=images --output_dir=runs/base

A Keras classifier is taken as it is. Any other model teaches one of cidatf's through its answers.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.learning import AdoptConfig

FLAGS = flags_of(AdoptConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.adopt, argv)


if __name__ == "__main__":
    sys.exit(main())
