"""anomalib's PatchCore and PaDiM, in an environment of their own. It imports nothing of cidatf.

Reads a JSON list of {"train": paths, "test": paths}, and prints each one's scores by each peer.
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import torch
from anomalib.models import Padim, Patchcore
from torchvision.io import ImageReadMode, decode_image

# The paper's smallest coreset. anomalib's tenth takes a quarter of an hour a split on one core.
_CORESET = 0.01
_SIDE = 256


class Remembered(torch.nn.Module):
    """Stands in for a peer's backbone, so that all splits share one pass over each image."""

    def __init__(self, peer: Any) -> None:
        super().__init__()
        backbone, transform = peer.model.feature_extractor.eval(), peer.pre_processor.transform

        @functools.cache
        def maps(path: str) -> dict[str, torch.Tensor]:
            pixels = transform(decode_image(path, ImageReadMode.RGB)[None] / 255)
            return {name: each.half() for name, each in backbone(pixels).items()}

        self.maps, self.path = maps, ""

    def forward(self, _: torch.Tensor) -> dict[str, torch.Tensor]:
        return {name: each.float() for name, each in self.maps(self.path).items()}


@torch.no_grad()
def scores_of(peer: Any, splits: list[dict[str, list[str]]]) -> list[list[float]]:
    model, found = peer.model, []
    model.feature_extractor = backbone = Remembered(peer)

    def run(path: str) -> Any:
        backbone.path = path
        return model(torch.zeros(1, 3, _SIDE, _SIDE))

    for split in splits:
        model.train()
        for path in split["train"]:
            run(path)
        model.subsample_embedding(_CORESET) if isinstance(peer, Patchcore) else model.fit()
        model.eval()
        found.append([float(run(path).pred_score) for path in split["test"]])
    return found


if __name__ == "__main__":
    torch.manual_seed(0)
    given = json.loads(Path(sys.argv[1]).read_bytes())
    peers = {"PatchCore": Patchcore, "PaDiM": Padim}
    print(json.dumps({name: scores_of(kind(), given) for name, kind in peers.items()}))
