"""Search the λ of Bobu's method with KerasTuner.

Examples:
  cidatf tune --source=images/noon --targets=images/dusk,images/night --output_dir=runs/search
  cidatf tune --flagfile configs/bobu.cfg

The result is OUTPUT_DIR/best.cfg, a flagfile for `cidatf f2l`.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.experiments import TuneConfig
from cidatf.config.values import SET_BY_SEARCH

FLAGS = flags_of(TuneConfig, without=SET_BY_SEARCH)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.tune, argv)


if __name__ == "__main__":
    sys.exit(main())
