"""A run's `--output_dir`: who may write there, and whether the work is already done."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from cidatf.config import PathLike
from cidatf.errors import InputError
from cidatf.storage.atomic import write_json, write_text

MANIFEST = "manifest.json"
REPORT = "report.html"
_LOCK = ".lock"


def model_path(run: PathLike) -> Path:
    """`--model` names a run's folder, or the `model` folder in it."""
    return Path(run) if Path(run, MANIFEST).is_file() else Path(run, "model")


def stored_settings(run: PathLike) -> dict[str, Any]:
    """The settings that a model hands on. A damaged one has none, and is refused on loading."""
    try:
        manifest = json.loads((model_path(run) / MANIFEST).read_text(encoding="utf-8"))
        return dict(manifest["lineage"]["runs"][-1]["settings"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


class RunFolder:
    """`metrics.json` marks a finished run, and `unfinished/` holds the checkpoints of another.

    Both record a fingerprint of the flags and data. An earlier model stays in place until the
    run that overwrites it has trained its own.
    """

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self.fingerprint = path, fingerprint
        self.model = path / "model"
        self.report = path / REPORT
        self.logs = path / "logs"
        self.checkpoints = path / "unfinished"
        self._metrics = path / "metrics.json"
        self._started = self.checkpoints / "fingerprint"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds a lock that dies with the process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / _LOCK, thread_local=False).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"--output_dir: another run is using {str(self.path)!r}") from None
        except OSError as error:
            raise InputError(f"--output_dir: {error}") from error
        with lock:
            yield

    def finished(self) -> dict[str, Any] | None:
        """The metrics, if this very run has finished here."""
        with contextlib.suppress(OSError, ValueError):
            metrics = json.loads(self._metrics.read_text(encoding="utf-8"))
            is_whole = self.model.is_dir() or metrics.get("method") == "tune"
            if metrics.get("fingerprint") == self.fingerprint and is_whole:
                return metrics
        return None

    def start(self, overwrite: bool) -> bool:
        """Claims the folder, and returns whether it holds this run's own checkpoints."""
        if self._started.is_file() and self._started.read_text() == self.fingerprint:
            return True
        has_progress = any(self.checkpoints.glob("*.npz"))
        if not overwrite and (has_progress or self.model.exists() or self._metrics.exists()):
            raise InputError(
                f"--output_dir: {str(self.path)!r} holds a run with other flags or data; "
                "choose another folder, or pass --overwrite"
            )
        self.discard_checkpoints()
        write_text(self._started, self.fingerprint)
        return False

    def discard_checkpoints(self) -> None:
        if self._started.is_file():
            shutil.rmtree(self.checkpoints)

    def retract(self) -> None:
        """Withdraws an earlier run's metrics, before its model is replaced."""
        self._metrics.unlink(missing_ok=True)

    def finish(self, flags: str, metrics: dict[str, Any]) -> dict[str, Any]:
        # As a repeated run would read them, with lists for tuples.
        metrics = json.loads(json.dumps({**metrics, "fingerprint": self.fingerprint}))
        write_text(self.path / "flags.cfg", flags)
        write_json(self._metrics, metrics)
        self.discard_checkpoints()
        return metrics
