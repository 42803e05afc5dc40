"""Files of pretrained models on Hugging Face, each from one fixed revision."""

import dataclasses
import errno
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
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:  # Those of its HTTP library have no base in common with its own.
            raise InputError(
                f"{self.repository!r} is downloaded on first use, and {self._cause(error)}"
            ) from error

    def _cause(self, error: BaseException | None) -> str:
        """The hub's library calls most faults a missing file, with the true one behind that."""
        chain = []
        while error and error not in chain:
            chain.append(error)
            error = error.__cause__
        statuses = {getattr(getattr(each, "response", None), "status_code", 0) for each in chain}
        numbers = {getattr(each, "errno", None) for each in chain}
        if numbers & {errno.ENOSPC, errno.EDQUOT}:
            return "the disk of the Hugging Face cache is full. Free some room, or set HF_HOME"
        if numbers & {errno.EACCES, errno.EROFS}:
            return "the Hugging Face cache cannot be written to. Set HF_HOME to a folder that can"
        if statuses & {401, 403}:
            return "the hub or a proxy refuses access to it. Check HF_TOKEN and HF_ENDPOINT"
        if 404 in statuses:
            return f"the hub or its mirror lacks the revision {self.revision}. Check HF_ENDPOINT"
        if any(type(each).__name__ == "LocalEntryNotFoundError" for each in chain):
            return (
                "this machine seems to be offline. Connect it once, or copy the Hugging Face "
                "cache of one that has used it"
            )
        return f"the download broke off ({str(chain[0])[:200]}). Run the same command again"

    def folder(self) -> Path:
        """With the files that keras-hub converts."""
        self.file("config.json")
        return self.file("model.safetensors").parent

    def tensors(self, prefix: str = "") -> Tensors:
        from safetensors import safe_open

        file = safe_open(self.file("model.safetensors"), "np")
        return lambda name: file.get_tensor(prefix + name)
