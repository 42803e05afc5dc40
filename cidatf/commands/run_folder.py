"""A run's `--output_dir`: who may write there, and whether the work is already done."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from cidatf.commands.sheet_folder import SheetFolder
from cidatf.errors import InputError
from cidatf.model.manifest import EVIDENCE, MANIFEST, METRICS, REPORT, STUDENT_PARTS
from cidatf.results import IN_SERVICE
from cidatf.storage.atomic import read_record, sweep, write_json, write_text
from cidatf.storage.locks import FileLock
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_LOCK, _FAILED = ".lock", "failed"
_MODEL_FILES = {
    *(f"{part}.npz" for part in ("weights", "prototypes", "sketches", "parent", "texts")),
    *(f"{part}.npz" for part in ("specialist", "memory", "source", "discriminator")),
    *(f"{part}.npz" for part in ("domains", "shots", "depths", "examples", *STUDENT_PARTS)),
    *(MANIFEST, "backbone.keras", "student.keras", ".DS_Store"),
}
# What each of a run's own files holds.
_MARKS = {
    METRICS: ['"fingerprint": '],
    EVIDENCE: ['"by_rival": '],
    "flags.cfg": ["--output_dir=", "--export=", "--force="],
    REPORT: ['<section id="verdict"'],
}
_MARKS_OF_A_SEARCH = {"best.cfg": ["# The best λ by the"], "trade_off.png": ["Matplotlib"]}


class RunFolder:
    """`metrics.json` marks a finished run, and `unfinished/` holds the checkpoints of another.

    Both record a fingerprint of the flags and data. An earlier model stays in place until the
    run that overwrites it has trained its own.
    """

    def __init__(self, path: Path, fingerprint: str, is_search: bool = False) -> None:
        self.path, self.fingerprint = path, fingerprint
        self._marks = _MARKS | (_MARKS_OF_A_SEARCH if is_search else {})
        self.name = path.resolve().name
        self.model = path / "model"
        self.report = path / REPORT
        self.logs = path / "logs"
        self.checkpoints = path / "unfinished"
        self._metrics = path / METRICS
        self._started = self.checkpoints / "fingerprint"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds a lock that dies with the process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK, thread_local=False).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"--output_dir: another run is using {str(self.path)!r}") from None
        except OSError as error:
            raise InputError(f"--output_dir: {error}") from error
        with lock:
            yield

    def holds_sound_model(self) -> bool:
        """Whether a finished run lies here whose verdict was not 'failed'."""
        metrics = read_record(self._metrics)
        is_cleared = metrics.get("service", {}).get("status") == IN_SERVICE
        level = metrics.get("verdict", {}).get("level")
        is_finished = self.model.is_dir() and bool(metrics.get("fingerprint"))
        return is_finished and (is_cleared or level in ("ok", "doubtful"))

    def for_failure(self) -> "RunFolder":
        """Where a run that fails is saved. It never takes the place of a sound one."""
        return (
            RunFolder(self.path / _FAILED, self.fingerprint) if self.holds_sound_model() else self
        )

    def finished(self) -> dict[str, Any] | None:
        """The metrics, if this very run has finished here."""
        metrics = read_record(self._metrics)
        steps = read_record(self.model / MANIFEST).get("lineage", {}).get("runs", [{}])
        # A kill may have come between a new model and its metrics.
        is_own = metrics.get("service", {}).get("key") in (None, steps[-1].get("key"))
        is_whole = (self.model.is_dir() and is_own) or metrics.get("method") == "tune"
        return metrics if metrics.get("fingerprint") == self.fingerprint and is_whole else None

    def start(self, overwrite: bool) -> bool:
        """Claims the folder, and returns whether it holds this run's own checkpoints."""
        sweep(self.path)
        for folder in {self, self.for_failure() if overwrite else self}:
            refuse_foreign(folder._foreign())
            SheetFolder.of_comparison(folder.path).require_free(overwrite=True)
        started = self._started.read_text(errors="replace") if self._started.is_file() else None
        if started and started.strip() == self.fingerprint:
            return True
        has_progress = any(self.checkpoints.glob("*.npz"))
        if not overwrite and (has_progress or is_taken(self.model) or self._metrics.exists()):
            raise InputError(
                f"--output_dir: {str(self.path)!r} holds a run with other flags or data; "
                "choose another folder, or pass --overwrite"
            )
        self.discard_checkpoints()
        write_text(self._started, f"{self.fingerprint}\n")
        return False

    def _foreign(self) -> Iterator[Path]:
        """What this run would replace, and no run wrote."""
        has_model = all((self.model / name).is_file() for name in (MANIFEST, "prototypes.npz"))
        if has_model:
            yield from (file for file in self.model.iterdir() if file.name not in _MODEL_FILES)
        has_run = (
            has_model or self._started.is_file() or "fingerprint" in read_record(self._metrics)
        )
        ours = {
            self.model: has_model,
            self.checkpoints: self._started.is_file(),
            self.logs: self.logs.is_dir(),
            **{self.path / n: has_run and bears(self.path / n, *m) for n, m in self._marks.items()},
        }
        yield from (path for path, is_ours in ours.items() if is_taken(path) and not is_ours)

    def discard_checkpoints(self) -> None:
        if not self._started.is_file():
            return
        sweep(self.checkpoints)
        for file in (*self.checkpoints.glob("*.npz"), *self.checkpoints.glob("exported-*")):
            file.unlink()
        self._started.unlink()
        # Anything else in it is the user's.
        with contextlib.suppress(OSError):
            self.checkpoints.rmdir()

    def replace_model(self, save: Callable[[Path], None], metrics: dict[str, Any]) -> None:
        """The earlier run stays whole until the new model is, and its `metrics` follow at once.

        With no fingerprint in them, the run does not yet count as finished.
        """
        sheet = SheetFolder.of_comparison(self.path)
        sheet.require_free(overwrite=True)
        save(self.model)
        self.record(metrics | {"fingerprint": ""})
        sheet.clear()
        for file in (self.report, self.path / EVIDENCE):
            file.unlink(missing_ok=True)

    def finish(self, flags: str, metrics: dict[str, Any]) -> dict[str, Any]:
        # As a repeated run would read them, with lists for tuples.
        metrics = json.loads(json.dumps({**metrics, "fingerprint": self.fingerprint}))
        write_text(self.path / "flags.cfg", flags)
        self.record(metrics)
        return metrics

    def record(self, metrics: dict[str, Any]) -> None:
        write_json(self._metrics, metrics)
