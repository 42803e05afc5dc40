"""Score a model on labeled images: accuracy, precision and recall, each with its interval.

Examples:
  cidatf evaluate --model=runs/store --test=images/checked
  cidatf evaluate --model=runs/store --against=runs/base --test=runs/audit/labels.csv
  cidatf evaluate --model=runs/line --test=parts/checked --good=ok --recall=0.95
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import EvaluateConfig

FLAGS = flags_of(EvaluateConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
