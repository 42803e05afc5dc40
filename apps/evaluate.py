"""Score a model on labeled images: precision and recall by class, beside its parent's.

Example:
  cidatf evaluate --model=runs/store --test=images/checked
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import READING_FLAGS, Flags, run_command, text
from cidatf.config import EvaluateConfig

FLAGS: Flags = {
    "model": (text, "A run's --output_dir."),
    "test": (text, "Labeled images: a folder for each class, or predict's corrected CSV file."),
    "output": (text, "A JSON file to write the scores to."),
    **READING_FLAGS,
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, EvaluateConfig, FLAGS, cidatf.evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
