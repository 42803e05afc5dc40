"""Show a model's classes, its network, and each step that led to it.

Examples:
  cidatf inspect --model=runs/store
  cidatf inspect --model=savedmodels/base/3 --json
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import READING_FLAGS, Flags, run_command, switch, text
from cidatf.config import InspectConfig

FLAGS: Flags = {
    "model": (text, "A run's --output_dir, an export, or a folder of exports for its newest."),
    "json": (switch, "Print JSON."),
    "quiet": READING_FLAGS["quiet"],
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, InspectConfig, FLAGS, cidatf.inspect, argv)


if __name__ == "__main__":
    sys.exit(main())
