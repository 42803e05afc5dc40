"""Answers many images part by part, with all workers, and writes the rows as they come."""

import contextlib
import dataclasses
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cidatf.config.options import require
from cidatf.config.using import PredictConfig
from cidatf.config.values import PathLike
from cidatf.data.domain import Domain
from cidatf.data.photos import digest
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError
from cidatf.features import cluster
from cidatf.features.preparation import Faults, fault_lines, faults_of, readable, report_faults
from cidatf.progress import bar
from cidatf.results import Predictions
from cidatf.storage.atomic import is_stream, write_text
from cidatf.storage.resumable import ResumableFile

# Images. SigLIP takes half a minute for them on one core.
_PART = 256
# A part's answers, unless none of its images could be read.
Answered = tuple[Predictions | None, Faults]


@dataclasses.dataclass(frozen=True)
class Stream:
    """The images of one command, and the model that answers them.

    Attributes:
        identity: Equal only where the answers are.
    """

    config: PredictConfig
    images: Domain
    classify: Callable[[Domain], Predictions]
    span: PixelRange | None
    identity: str

    @property
    def parts(self) -> int:
        return -(-len(self.images) // _PART)

    def part(self, number: int) -> Domain:
        return self.images.take(slice(number * _PART, (number + 1) * _PART))

    def answers(self, first: int = 0) -> Iterator[Answered]:
        """For each part from the `first` on. The workers take them in turn, and all get all."""
        worker, workers = cluster.place()
        cluster.require_alike(self.identity, "--model and kind of processor")
        done, is_quiet = min(first * _PART, len(self.images)), self.config.quiet or worker > 0
        with bar("images", len(self.images), done, is_quiet or self.parts < 2) as progress:
            for start in range(first, self.parts, workers):
                with cluster.together(False):
                    own = self._answered(self.part(start + worker))
                everyones = [own] if workers == 1 else map(_read, cluster.gathered(_sent(own)))
                for number, answered in zip(range(start, self.parts), everyones, strict=False):
                    progress.update(len(self.part(number)))
                    yield answered

    def _answered(self, part: Domain) -> Answered:
        try:
            return self.classify(part) if part else None, {}
        except InputError:
            if not (faults := faults_of(part.images, self.span)):
                raise
        return self.classify(rest) if (rest := readable(part, faults)) else None, faults

    def batches(self) -> Iterator[Predictions]:
        faults: Faults = {}
        for predictions, lost in self.answers():
            faults |= lost
            yield from filter(None, [predictions])
        self.conclude(faults)

    def whole(self) -> Predictions:
        """With no file to keep the other answers, the first unreadable image ends it."""
        parts, faults = list[Predictions](), Faults()
        for predictions, lost in self.answers():
            if lost and not self.config.skip_bad_images:
                report_faults(faults_of(self.images.images, self.span), [self.images], False)
            faults |= lost
            parts += filter(None, [predictions])
        self.conclude(faults)
        require(bool(parts), f"{self.images.origin} has no readable image")
        return Predictions.joined(parts)

    def write(self, seen: Callable[[Predictions], None] | None = None) -> int:
        """Returns the number of rows. It resumes, unless all answers must be `seen`."""
        output, faults = Path(self.config.output or "/dev/stdout"), Faults()
        with contextlib.ExitStack() as stack:
            is_chief, file, done = cluster.place()[0] == 0, None, (0, 0)
            if is_chief and not is_stream(output):
                file = stack.enter_context(ResumableFile.opened(output))
                done = done if seen else self._resumed(file, faults)
                file.keep(done[0])
            first, written = json.loads(cluster.gathered(json.dumps(done).encode())[0])
            for number, (predictions, lost) in enumerate(self.answers(first), first):
                faults |= lost
                rows = ""
                if predictions:
                    rows = predictions.csv_rows(self.config.top_k, has_header=not written)
                    written += len(predictions.paths)
                if predictions and seen:
                    seen(predictions)
                if file:
                    named = {str(path): fault for path, fault in lost.items()}
                    note = {"images": self._mark(number), "faults": named, "rows": written}
                    file.append(rows.encode(errors="surrogateescape"), note)
                elif is_chief:
                    _pour(rows, self.config.output)
            if not written:
                raise InputError(f"--images has no readable image:{fault_lines(faults)}")
        self.conclude(faults)
        return written

    def _resumed(self, file: ResumableFile, faults: Faults) -> tuple[int, int]:
        """The parts that are done and still hold, and their rows. Their faults are added."""
        count = rows = 0
        for note in file.notes():
            if note["images"] != self._mark(count):
                break
            faults |= {Path(path): fault for path, fault in note["faults"].items()}
            count, rows = count + 1, note["rows"]
        if count and not self.config.quiet:
            print(f"Resuming after {rows:,} rows.", file=sys.stderr)
        return count, rows

    def _mark(self, number: int) -> str:
        """Changes with the model, with the columns, and with any image of this part."""
        part = self.part(number)
        told = self.identity, self.config.top_k, part.ids.tolist(), [*map(_state, part.images)]
        return hashlib.sha256(json.dumps(told).encode()).hexdigest()[:16]

    def conclude(self, faults: Faults) -> None:
        if faults:
            report_faults(faults, [self.images], self.config.skip_bad_images, has_gone_on=True)


def _state(image: Path | np.ndarray) -> object:
    if not isinstance(image, Path):
        return digest(image).hex()
    try:
        status = image.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _pour(rows: str, output: PathLike | None) -> None:
    if output:
        write_text(Path(output), rows)
    else:
        print(rows, end="", flush=True)


def _sent(answered: Answered) -> bytes:
    predictions, faults = answered
    told = predictions and vars(predictions), {str(path): why for path, why in faults.items()}
    return json.dumps(told, default=np.ndarray.tolist).encode()


def _read(message: bytes) -> Answered:
    fields, faults = json.loads(message)
    if fields:
        fields |= {n: np.array(fields[n], np.float32) for n in ("probabilities", "unknown")}
        fields["class_names"] = tuple(fields["class_names"])
    return fields and Predictions(**fields), {Path(path): why for path, why in faults.items()}
