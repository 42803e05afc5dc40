"""Find the images of no known class, group them, and pick one of each group to name.

Example:
  cidatf discover --model=runs/base --images=images/store --output_dir=runs/found

Then look at runs/found/groups.html, rename the folders in runs/found/shots, delete those not
wanted, and pass that folder to `cidatf cida` as --shots.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.using import DiscoverConfig

FLAGS = flags_of(DiscoverConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.discover, argv)


if __name__ == "__main__":
    sys.exit(main())
