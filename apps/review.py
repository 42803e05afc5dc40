"""Pick the images whose labels would help most, and make a page to label them on.

Examples:
  cidatf review --model=runs/base --images=images/store --budget=40 --output_dir=runs/sheet
  cidatf review --audit --model=runs/store --against=runs/base --images=images/store \\
      --output_dir=runs/audit

The first sheet goes to `cidatf cida` as --shots, and the second to `cidatf evaluate` as --test.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import READING_FLAGS, RUN_FLAGS, Flags, integer, run_command, switch, text
from cidatf.config import ReviewConfig
from cidatf.recipes import REVIEW

FLAGS: Flags = {
    "model": (text, "A run's --output_dir."),
    "images": (text, "Unlabeled images."),
    "output_dir": (text, "Where labels.csv and review.html go."),
    "budget": (
        integer,
        f"How many to pick. Default: {REVIEW.labels_a_class} a class; {REVIEW.audited} to audit.",
    ),
    "labels": (text, "The labels of earlier rounds. They are carried over."),
    "audit": (switch, "Draw a fair sample to measure accuracy on, and not images to teach with."),
    "against": (text, "With --audit: another run. Most picks are where the two disagree."),
    "overwrite": (switch, "Replace a sheet in --output_dir that has not been filled in."),
    **{name: RUN_FLAGS[name] for name in ("seed", "effort")},
    **READING_FLAGS,
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, ReviewConfig, FLAGS, cidatf.review, argv)


if __name__ == "__main__":
    sys.exit(main())
