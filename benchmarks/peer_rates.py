"""Images a second of a backbone in other runtimes. It needs no cidatf.

It prints one JSON line when ready, and one more for each line that it reads.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import onnxruntime
import openvino
import torch
import transformers

_BATCH, _BATCHES = 4, 3


class _Pooled(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        whole = transformers.AutoModel.from_pretrained(name)
        self.tower = getattr(whole, "vision_model", whole)

    def forward(self, pixels: Any) -> Any:
        return self.tower(pixels).pooler_output


def _rate(forward: Callable[[], Any]) -> float:
    started = time.perf_counter()
    for _ in range(_BATCHES):
        forward()
    return _BATCH * _BATCHES / (time.perf_counter() - started)


def main() -> None:
    torch.set_grad_enabled(False)
    network, pixels = _Pooled(sys.argv[1]).eval(), torch.rand(_BATCH, 3, 224, 224)
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(network, (pixels,), f"{folder}/tower.onnx", verbose=False)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(f"{folder}/tower.onnx", settings)
        exact = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_HYPER_THREADING": True}
        compiled = openvino.compile_model(f"{folder}/tower.onnx", "CPU", exact)
        usual = openvino.compile_model(f"{folder}/tower.onnx", "CPU")
        passes = {
            "PyTorch, float32": lambda: network(pixels),
            "ONNX Runtime, float32": lambda: session.run(None, {"pixels": pixels.numpy()}),
            "OpenVINO, float32": lambda: compiled(pixels.numpy()),
            "OpenVINO, its own default": lambda: usual(pixels.numpy()),
        }
        while True:
            print(json.dumps({name: _rate(each) for name, each in passes.items()}), flush=True)
            if not sys.stdin.readline():
                return


if __name__ == "__main__":
    main()
