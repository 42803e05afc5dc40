"""Search the λ of Bobu's method with KerasTuner.

Examples:
  cidatf tune --source=images/noon --targets=images/dusk,images/night --output_dir=runs/search
  cidatf tune --flagfile configs/bobu.cfg

The result is OUTPUT_DIR/best.cfg, a flagfile for `cidatf f2l`.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps import f2l
from apps.common import Flags, integer, number, run_command, text
from cidatf.config import SET_BY_SEARCH, TUNERS, TuneConfig

FLAGS: Flags = {
    "tuner": (text, f"One of {', '.join(TUNERS)}."),
    "objective": (text, "'label_free', or 'oracle', which chooses by the labels of --tests."),
    "trials": (integer, "How many values to try."),
    "lambda_min": (number, "The lower end of the logarithmic range."),
    "lambda_max": (number, "Its upper end."),
    **{name: flag for name, flag in f2l.FLAGS.items() if name not in SET_BY_SEARCH},
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, TuneConfig, FLAGS, cidatf.tune, argv)


if __name__ == "__main__":
    sys.exit(main())
