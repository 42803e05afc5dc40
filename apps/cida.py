"""Train a classifier, or move one to a new domain and teach it new classes (CIDA).

Examples:
  cidatf cida --source=images/studio --output_dir=runs/base
  cidatf cida --model=runs/base --target=images/store --shots=images/new --output_dir=runs/store
  cidatf cida --descriptions=classes.csv --target=images/store --output_dir=runs/first
  cidatf cida --flagfile configs/demo.cfg

Data is a folder, a list file, a .npz or .h5 file, or tfds:NAME. Add @train[:1000] for a part.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import flags_of, run_command
from cidatf.config.learning import CidaConfig

FLAGS = flags_of(CidaConfig)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, FLAGS, cidatf.upgrade, argv)


if __name__ == "__main__":
    sys.exit(main())
