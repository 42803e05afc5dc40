"""`predict` as a long job: its memory, and two workers against one. Use an idle machine.

python -m benchmarks.long_jobs --data_dir=data
"""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks import harness

_FILES = 20_000, 2_000_000
# The difference between the two runs leaves out the time that a worker takes to start.
_PHOTOS = 32, 1024
_PREDICT = [sys.executable, "-m", "apps.predict", "--quiet"]
_LISTING = (
    "from cidatf.data.readers import read; import sys; read('images', sys.argv[1], labeled=False)"
)


def _listed(files: Sequence[Path], count: int, path: Path) -> Path:
    path.write_text(
        "".join(f"{file}\n" for file in itertools.islice(itertools.cycle(files), count))
    )
    return path


def _train(run: Path, source: Path) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    plain = "--quiet", "--noexport", "--noreport", "--nokeep_examples"
    command = [
        sys.executable,
        "-m",
        "apps.cida",
        f"--source={source}",
        f"--output_dir={run}",
        *plain,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _peak_megabytes(command: Sequence[str]) -> float:
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def _memory(records: harness.Records) -> None:
    """The lists name the same files again and again, which a small network does not notice."""
    site, run = records.data_dir / "meters" / "gmt", records.folder / "small"
    _train(run, site)
    harness.print_header("files", "peak memory, MB", "of reading their names alone", "seconds")
    for count in _FILES:
        listed = _listed(sorted(site.rglob("*.*")), count, records.folder / "files.txt")
        flags = [f"--model={run}", f"--images={listed}", f"--output={records.folder}/rows.csv"]
        start = time.monotonic()
        peak, seconds = _peak_megabytes([*_PREDICT, *flags, "--force"]), time.monotonic() - start
        names = _peak_megabytes([sys.executable, "-c", _LISTING, str(listed)])
        harness.print_row(f"{count:,}", f"{peak:,.0f}", f"{names:,.0f}", f"{seconds:.0f}")


def _seconds(workers: int, flags: Sequence[str], folder: Path) -> float:
    """Each worker has one core, and an empty cache."""
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(workers)]
    cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    for server in servers:
        server.close()
    start, running = time.monotonic(), []
    for index in range(workers):
        shutil.rmtree(cache := folder / f"cache{index}", ignore_errors=True)
        task = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        command = ["taskset", "-c", str(index), *_PREDICT, *flags, f"--cache_dir={cache}"]
        settings = os.environ | ({"TF_CONFIG": task} if workers > 1 else {})
        running.append(subprocess.Popen(command, env=settings))
    assert [process.wait() for process in running] == [0] * workers
    return time.monotonic() - start


def _workers(records: harness.Records) -> None:
    run, folder = records.folder / "photos", records.folder
    _train(run, records.data_dir / "bloodcells" / "cellavision")
    photos = sorted(records.data_dir.glob("caltech10/*/*.jpg"))
    outputs = {workers: folder / f"rows of {workers}.csv" for workers in (1, 2)}
    counts = (f"seconds for {count:,} photos" for count in _PHOTOS)
    harness.print_header("workers", *counts, "further photos a second")
    for workers, output in outputs.items():
        flags = [f"--model={run}", f"--output={output}", "--force"]
        lists = (_listed(photos, count, folder / "photos.txt") for count in _PHOTOS)
        few, many = (_seconds(workers, [*flags, f"--images={each}"], folder) for each in lists)
        rate = (_PHOTOS[1] - _PHOTOS[0]) / (many - few)
        harness.print_row(workers, f"{few:.0f}", f"{many:.0f}", f"{rate:.1f}")
    print("\nThe two files are equal:", outputs[1].read_bytes() == outputs[2].read_bytes())


def main() -> None:
    tasks = {"memory": _memory, "workers": _workers}
    options = harness.arguments(__doc__, tasks)
    for name in options.tasks:
        tasks[name](harness.Records(options, "long_jobs"))
        print()


if __name__ == "__main__":
    main()
