"""Classify images with a trained model, as path,label,confidence rows.

Example:
  cidatf predict --model=runs/store --images=images/today --output=labels.csv
"""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import PredictConfig

FLAGS = flags_of(PredictConfig)


def _predict(**options: Any) -> None:
    predictions = cidatf.predict(**options)
    if not options.get("output"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            # As in a file, so that it reads back as a list.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        sys.stdout.write(predictions.to_csv(top_k=options.get("top_k", 1)))
    elif not options.get("quiet"):
        # The rows themselves may be going to standard output.
        stream = sys.stderr if options["output"].startswith("/dev/") else sys.stdout
        print(f"Wrote {len(predictions.paths):,} rows to {options['output']}", file=stream)
    if options.get("explain") and not options.get("quiet"):
        print(f"Open {Path(options['explain'], 'explain.html')}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, _predict, argv)


if __name__ == "__main__":
    sys.exit(main())
