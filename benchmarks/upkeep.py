"""What everyday work costs: the disk space of new versions, and the wait for small commands.

python -m benchmarks.upkeep --data_dir=data
"""

import contextlib
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import cidatf
from benchmarks import harness

_SERVED, _QUIET, _TURNS = Path("savedmodels/base"), {"quiet": True, "report": False}, 5
_RENAMES = {"meters/gmt": 30, "bloodcells/cellavision": 2}


def _megabytes() -> str:
    """A file with several hard links counts once."""
    files = [path.stat() for path in _SERVED.rglob("*") if path.is_file()]
    return f"{sum({file.st_ino: file.st_size for file in files}.values()) / 1e6:,.1f}"


def _disk(data_dir: Path) -> None:
    harness.print_header("source", "renames", "MB before", "MB after", "MB with 2 versions kept")
    for source, count in _RENAMES.items():
        Path(source).mkdir(parents=True)
        with contextlib.chdir(source):
            cidatf.train(data_dir / source, "runs/base", effort=0.1, force=True, **_QUIET)
            name, before = cidatf.load(_SERVED).class_names[0], _megabytes()
            for number in range(count):
                renamed = f"{name}={(name := f'name {number}')}"
                cidatf.edit(_SERVED, f"runs/{number}", rename=renamed, quiet=True)
            after = _megabytes()
            cidatf.export(_SERVED, keep_versions=2, quiet=True)
            harness.print_row(source, count, before, after, _megabytes())


def _waits(data_dir: Path) -> None:
    cidatf.train(data_dir / "meters/gmt", "runs/base", effort=0.1, force=True, **_QUIET)
    target = [*sorted((data_dir / "meters/emeter").rglob("*.*"))]
    assert cidatf.upgrade(_SERVED, target=target, output_dir="held", effort=0.1, **_QUIET).held
    header, first, *rest = Path("held/compare.csv").read_text("utf-8-sig").splitlines(True)
    labeled = first.replace(",", f",{Path(first.split(',')[0]).parent.name}", 1)
    Path("one.csv").write_text("".join([header, labeled, *rest]))
    Path("bad.csv").write_text("".join([header, labeled.replace(".jpg", ".gone"), *rest]))
    commands = {
        "`inspect`": ("inspect", f"--model={_SERVED}"),
        "`promote`, on a sheet that settles nothing": (
            "promote",
            "--model=held",
            "--labels=one.csv",
        ),
        "`promote`, on a bad sheet": ("promote", "--model=held", "--labels=bad.csv"),
    }
    harness.print_header("command", "exit code", "seconds")
    for title, (name, *flags) in commands.items():
        seconds = []
        for _ in range(_TURNS):
            start = time.monotonic()
            done = subprocess.run(
                [sys.executable, "-m", f"apps.{name}", *flags], capture_output=True
            )
            seconds.append(time.monotonic() - start)
        harness.print_row(title, done.returncode, f"{statistics.median(seconds):.1f}")


def main() -> None:
    tasks = {"disk": _disk, "waits": _waits}
    options = harness.arguments(__doc__, tasks)
    records = harness.Records(options, "upkeep")
    for name in options.tasks:
        shutil.rmtree(folder := records.folder / name, ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            tasks[name](records.data_dir)
        print()


if __name__ == "__main__":
    main()
