"""Classify images with a trained model, as path,label,confidence rows.

Example:
  cidatf predict --model=runs/store --images=images/today --output=labels.csv
"""

import io
import sys
from collections.abc import Sequence
from typing import Any

from apps.common import flags_of, run_command
from cidatf.api import write_predictions
from cidatf.config.using import PredictConfig

FLAGS = flags_of(PredictConfig)


def _predict(**options: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not options.get("output"):
        # As in a file, so that it reads back as a list.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    write_predictions(**options)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, _predict, argv)


if __name__ == "__main__":
    sys.exit(main())
