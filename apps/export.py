"""Export a finished run, for TF Serving, Keras, LiteRT or ONNX Runtime.

Examples:
  cidatf export --model=runs/day --export_dir=savedmodels/day
  cidatf export --model=runs/day --format=onnx
  cidatf export --model=savedmodels/edge --format=litert --int8 --images=images/store
"""

import sys
from collections.abc import Sequence
from typing import Any

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import ExportConfig

FLAGS = flags_of(ExportConfig)


def _export(**options: Any) -> None:
    print(*cidatf.export(**options), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, _export, argv)


if __name__ == "__main__":
    sys.exit(main())
