"""timm's MobileNetV3, in other runtimes. It runs in the peers' own environment.

python student_peer.py FOLDER     prints images a second for each line that it reads
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch

_NAME, _SIDE = "mobilenetv3_large_100.ra_in1k", 224
_TIMED_SECONDS = 1


def _serve(folder: Path) -> None:
    """Each runtime gets the better of batches of one and of eight, and its own defaults."""
    import onnxruntime
    import openvino

    network, file = timm.create_model(_NAME, num_classes=8).eval(), str(folder / "peer.onnx")
    axes = {"pixels": {0: "batch"}}
    example = (torch.zeros(1, 3, _SIDE, _SIDE),)
    torch.onnx.export(
        network, example, file, input_names=["pixels"], dynamic_axes=axes, dynamo=False
    )
    session = onnxruntime.InferenceSession(file)
    threads = {"INFERENCE_NUM_THREADS": os.cpu_count()}
    compiled = openvino.Core().compile_model(file, "CPU", threads)
    runtimes = {"ONNX Runtime": lambda x: session.run(None, {"pixels": x}), "OpenVINO": compiled}
    print("ready", flush=True)
    for line in sys.stdin:
        rates = []
        for size in (1, 8):
            run, batch = (
                runtimes[line.strip()],
                np.random.default_rng(0).random((size, 3, _SIDE, _SIDE), "f4"),
            )
            run(batch)
            calls, start = 0, time.perf_counter()
            while (seconds := time.perf_counter() - start) < _TIMED_SECONDS:
                run(batch)
                calls += 1
            rates.append(calls * size / seconds)
        print(max(rates), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
