"""Files of pretrained models on Hugging Face, each from one fixed revision."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cidatf.config.values import PRETRAINED
from cidatf.errors import InputError

PREFIX = "hf://"
# The commits that cidatf was measured with. A model stores the one that it was made from.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}

Tensors = Callable[[str], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Snapshot:
    repository: str
    revision: str

    @classmethod
    def of(cls, name: str, revision: str = "") -> "Snapshot | None":
        """Of a backbone that cidatf knows, by either of its names."""
        repository = PRETRAINED.get(name, name).removeprefix(PREFIX)
        if repository not in REVISIONS or not PRETRAINED.get(name, name).startswith(PREFIX):
            return None
        return cls(repository, revision or REVISIONS[repository])

    def file(self, name: str) -> Path:
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except (OSError, ValueError, errors.EntryNotFoundError) as error:
            raise InputError(
                f"{self.repository!r} is downloaded on first use, and this machine seems to be "
                "offline. Connect it once, or copy the Hugging Face cache of one that has used it"
            ) from error

    def folder(self) -> Path:
        """With the files that keras-hub converts."""
        self.file("config.json")
        return self.file("model.safetensors").parent

    def tensors(self, prefix: str = "") -> Tensors:
        from safetensors import safe_open

        file = safe_open(self.file("model.safetensors"), "np")
        return lambda name: file.get_tensor(prefix + name)
