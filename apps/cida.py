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
from apps.common import RUN_FLAGS, Flags, integer, names, number, run_command, switch, text
from cidatf.config import LINEAR_METHODS, OPEN_SET_METHODS, CidaConfig

FLAGS: Flags = {
    "target": (text, "Unlabeled images of the new domain."),
    "shots": (text, "One labeled image or more of each new class; known classes may have some."),
    "descriptions": (text, "A file of label,description rows. A class in it needs no shot."),
    "reject": (text, "Examples of images that belong to no class."),
    "test": (text, "Labeled images, used for the scores only."),
    "source_test": (text, "Labeled images of an earlier domain, to score what is kept."),
    **RUN_FLAGS,
    "new_classes": (names, "Benchmarks: the classes whose shots are drawn from --target."),
    "num_shots": (integer, "Benchmarks: shots to draw for each new class; 0 for names alone."),
    "junk": (text, "Benchmarks: images of no class to hide in --target, and to score as such."),
    "method": (text, f"cida, {', '.join(OPEN_SET_METHODS + LINEAR_METHODS)} or FILE.py:FUNCTION."),
    "without": (names, "Ablations: the ingredients to leave out; see docs/cida.md."),
    "confident_share": (number, "Of each class's pseudo-labels. Default: 0.9; for 'paper', 0.2."),
    "oracle_share": (number, "Baselines: the unknown images that get true labels. Default: 0.05."),
    "threshold": (number, "For dann and uan: an image that scores less is unknown."),
    "give_source": (switch, "Hand the source's images to a --method of your own."),
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, CidaConfig, FLAGS, cidatf.upgrade, argv)


if __name__ == "__main__":
    sys.exit(main())
