"""timm's MobileNetV3, fine-tuned in PyTorch. It runs in the peers' own environment.

python student_peer.py train JOB.json     prints a class for each test image
python student_peer.py serve FOLDER       prints images a second for each line that it reads
"""

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

_NAME, _SIDE, _BATCH = "mobilenetv3_large_100.ra_in1k", 224, 16
# Of the body and of the head.
_RATES = 1e-4, 5e-3
_TIMED_SECONDS = 1


def _train(job: dict[str, Any]) -> list[int]:
    """For `seconds` of processor time, with a short warm-up and a cosine decay."""
    torch.manual_seed(job["seed"])
    labels = torch.tensor(job["labels"])
    network = timm.create_model(_NAME, pretrained=True, num_classes=int(labels.max()) + 1)
    torch.nn.init.zeros_(network.classifier.weight)
    network = network.to(memory_format=torch.channels_last)
    scaled = [
        transforms.ToTensor(),
        transforms.Normalize(*map(network.pretrained_cfg.get, ("mean", "std"))),
    ]
    crops = [transforms.RandomResizedCrop(_SIDE, (0.5, 1)), transforms.RandomHorizontalFlip()]
    view = transforms.Compose([*crops, *scaled])
    whole = transforms.Compose([transforms.Resize((_SIDE, _SIDE)), *scaled])
    pictures = [Image.open(path).convert("RGB") for path in job["train"]]
    head = [*network.classifier.parameters()]
    body = [each for name, each in network.named_parameters() if "classifier" not in name]
    optimizer = torch.optim.AdamW([{"params": body}, {"params": head}], weight_decay=0.01)
    # BatchNorm keeps its statistics, which would lag behind in so few steps.
    network.eval()
    start = time.process_time()
    while (done := (time.process_time() - start) / job["seconds"]) < 1:
        for group, rate in zip(optimizer.param_groups, _RATES, strict=True):
            group["lr"] = rate * min(10 * done, (1 + math.cos(math.pi * done)) / 2)
        rows = torch.randperm(len(labels))[:_BATCH]
        batch = torch.stack([view(pictures[row]) for row in rows])
        logits = network(batch.to(memory_format=torch.channels_last))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels[rows], label_smoothing=0.1).backward()
        optimizer.step()
    with torch.no_grad():
        tests = (whole(Image.open(path).convert("RGB"))[None] for path in job["test"])
        return [int(network(image).argmax()) for image in tests]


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
    if sys.argv[1] == "train":
        print(json.dumps(_train(json.loads(Path(sys.argv[2]).read_bytes()))))
    else:
        _serve(Path(sys.argv[2]))
