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
from apps.common import RUN_FLAGS, Flags, integer, names, number, run_command, text
from cidatf.config import ALIGNMENTS, METHODS, FollowConfig

FLAGS: Flags = {
    "targets": (names, "The unlabeled domains, in order."),
    "tests": (names, "Labeled images of each domain, the source first. For the scores only."),
    "shots": (text, "Labels for some of their images, such as a sheet of `cidatf review`."),
    **RUN_FLAGS,
    "method": (text, f"One of {', '.join(METHODS)}."),
    "alignment": (text, f"One of {', '.join(ALIGNMENTS)}, or FILE.py:FUNCTION."),
    "bobu_lambda": (number, "The weight of the replay loss in --method=bobu."),
    "specialist_init": (text, "Start each specialist from the last 'specialist' or 'generalist'."),
    "memory_size": (integer, "Images of each domain that the model folder keeps."),
    "memory_cap": (integer, "Images of all domains together that the model folder keeps."),
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FollowConfig, FLAGS, cidatf.follow, argv)


if __name__ == "__main__":
    sys.exit(main())
