"""A backbone's pass on real files, beside other runtimes on the same weights. Use an idle machine.

PEER_PYTHON=peers/bin/python python -m benchmarks.backbone_speed --data_dir=data
"""

import functools
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import harness
from cidatf.config.learning import CidaConfig
from cidatf.config.values import PRETRAINED
from cidatf.data.domain import objects
from cidatf.runtime import start_tensorflow

_TURNS, _SKIPPED, _TIMED = 3, 12, 36


def _rate(name: str, in_bfloat16: bool, photos: list[Path], side: int | None = None) -> float:
    """With decoding and resizing, and after the batches that compile the network."""
    from cidatf.features.cache import fetch_backbone
    from cidatf.features.extraction import extract

    config = CidaConfig(output_dir="unused", source="unused", image_size=side)
    images = objects(photos[: _SKIPPED + 2 * _TIMED])
    batches = extract(*fetch_backbone(name, config), images, in_bfloat16)
    times = [time.perf_counter() for batch in batches for _ in batch]
    # The threads finish batches in bursts, so a line is fitted through them all.
    return 1 / np.polyfit(range(2 * _TIMED), times[_SKIPPED:], 1)[0]


def _turns(name: str, photos: list[Path]) -> Iterator[dict[str, float]]:
    """Ours and theirs alternate, so that a busy spell slows them all."""
    command = [*harness.peer("peer_rates"), PRETRAINED[name].split("//")[1]]
    ours = functools.partial(_rate, name, photos=photos)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdin and peer.stdout
        peer.stdout.readline()
        for _ in range(_TURNS):
            rates = {
                "cidatf, float32": ours(False),
                "cidatf, bfloat16": ours(True),
                "cidatf, bfloat16, at 160 px": ours(True, side=160),
            }
            print(file=peer.stdin, flush=True)
            yield rates | json.loads(peer.stdout.readline())


def main() -> None:
    options = harness.arguments(__doc__, ["siglip"])
    start_tensorflow()
    photos = sorted((options.data_dir / "caltech10").rglob("*.jpg"))
    harness.print_header("backbone", "runtime", "images a second")
    for name in options.tasks:
        turns = list(_turns(name, photos))
        for runtime in turns[0]:
            harness.print_row(name, runtime, f"{np.median([t[runtime] for t in turns]):.1f}")


if __name__ == "__main__":
    main()
