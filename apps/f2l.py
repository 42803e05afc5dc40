"""Follow a sequence of unlabeled domains with a specialist and a generalist (F2L).

Examples:
  cidatf f2l --source=images/noon --targets=images/dusk,images/night --output_dir=runs/day
  cidatf f2l --model=runs/day --targets=images/fog --output_dir=runs/fog
  cidatf f2l --flagfile configs/f2l_demo.cfg

A run that continues an F2L run keeps that run's settings, unless they are given anew.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.learning import FollowConfig

FLAGS = flags_of(FollowConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.follow, argv)


if __name__ == "__main__":
    sys.exit(main())
