"""Start from a classifier of your own, with no training data.

Examples:
  cidatf adopt --classifier=cups.keras --class_names=cup,mug --images=images --output_dir=runs/base
  cidatf adopt --predictions=answers.csv --images=images --output_dir=runs/base

A Keras classifier is taken as it is. Any other model teaches one of cidatf's through its answers.
"""

import sys
from collections.abc import Sequence

import cidatf
from apps.common import READING_FLAGS, RUN_FLAGS, Flags, names, run_command, switch, text
from cidatf.config import RESIZES, AdoptConfig

_SHARED = (
    "output_dir scaling image_size backbone channels contrast all_images effort seed "
    "export export_dir report overwrite force require"
)
FLAGS: Flags = {
    "classifier": (text, "A .keras or .h5 file, or a keras-hub preset of an image classifier."),
    "predictions": (text, "Or any model's answers for --images: path,label or a column a class."),
    "class_names": (names, "In the order of the outputs, or a file that lists them."),
    "images": (text, "Unlabeled images of the kind that the classifier handles well."),
    "resize": (text, f"How the classifier's images were resized: {', '.join(RESIZES)}."),
    "feature_layer": (text, "The layer whose output describes an image. Default: it is found."),
    "finetune": (switch, "Let upgrades train its layers. Default: only for small images."),
    **{name: RUN_FLAGS[name] for name in _SHARED.split()},
    **READING_FLAGS,
}


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(__doc__, AdoptConfig, FLAGS, cidatf.adopt, argv)


if __name__ == "__main__":
    sys.exit(main())
