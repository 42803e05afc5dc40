"""Export a finished run, for TF Serving, Keras, LiteRT or ONNX Runtime.

Examples:
  cidatf export --model=runs/day --export_dir=savedmodels/day
  cidatf export --model=runs/day --format=onnx
"""

import sys
from collections.abc import Sequence
from typing import Any

import cidatf
from apps.common import RUN_FLAGS, Flags, run_command, switch, text
from cidatf.config import FORMATS, ExportConfig

FLAGS: Flags = {
    "model": (text, "A run's --output_dir."),
    "format": (text, f"One of {', '.join(FORMATS)}."),
    "export_dir": RUN_FLAGS["export_dir"],
    "force": (switch, "Export even after a failed verdict."),
}


def _export(**options: Any) -> None:
    print(*cidatf.export(**options), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, ExportConfig, FLAGS, _export, argv)


if __name__ == "__main__":
    sys.exit(main())
