"""Find the images of no known class, group them, and pick one of each group to name.

Example:
  cidatf discover --model=runs/base --images=images/store --output_dir=runs/found

Then look at runs/found/groups.html, rename the folders in runs/found/shots, delete those not
wanted, and pass that folder to `cidatf cida` as --shots.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import IMAGE_FLAGS, RUN_FLAGS, Flags, integer, run_command, switch, text
from cidatf.config import DiscoverConfig

FLAGS: Flags = {
    "model": (text, "A run's --output_dir."),
    "images": (text, "Unlabeled images."),
    "output_dir": (text, "Where the shots and their page go."),
    "groups": (integer, "How many; twice the new classes you expect is good. Default: estimated."),
    "descriptions": (text, "A file of label,description rows, from which names are suggested."),
    "overwrite": (switch, "Replace the shots in --output_dir."),
    **{name: RUN_FLAGS[name] for name in ("seed", "effort")},
    **IMAGE_FLAGS,
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, DiscoverConfig, FLAGS, cidatf.discover, argv)


if __name__ == "__main__":
    sys.exit(main())
