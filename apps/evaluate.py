"""Score a model on labeled images: accuracy, precision and recall, each with its interval.

Examples:
  cidatf evaluate --model=runs/store --test=images/checked
  cidatf evaluate --model=runs/store --against=runs/base --test=runs/audit/labels.csv
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import READING_FLAGS, Flags, run_command, text
from cidatf.config import EvaluateConfig

FLAGS: Flags = {
    "model": (text, "A run's --output_dir."),
    "test": (text, "Labeled images: a folder for each class, a list, or an audit's sheet."),
    "against": (text, "Another run. The model is then called better, worse or undecided."),
    "output": (text, "A JSON file to write the scores to."),
    **READING_FLAGS,
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, EvaluateConfig, FLAGS, cidatf.evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
