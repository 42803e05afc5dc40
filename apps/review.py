"""Pick the images whose labels would help most, and make a page to label them on.

Examples:
  cidatf review --model=runs/base --images=images/store --budget=40 --output_dir=runs/sheet
  cidatf review --audit --model=runs/store --against=runs/base --images=images/store \\
      --output_dir=runs/audit
  cidatf review --check --images=images/labeled --output_dir=runs/check

The first sheet goes to `cidatf cida` as --shots, and the second to `cidatf evaluate` as --test.
The third mends labels that look wrong, and serves wherever the folder did.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import ReviewConfig

FLAGS = flags_of(ReviewConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.review, argv)


if __name__ == "__main__":
    sys.exit(main())
