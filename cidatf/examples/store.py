"""An example store on disk: `index.sqlite`, and a PNG file for each image. Imports no TensorFlow.

Labels only add up here. Which of them count, and under which class name, is derived on reading.
"""

import contextlib
import dataclasses
import json
import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cidatf.data.photos import digest
from cidatf.errors import InputError, warn
from cidatf.model.lineage import now, short_hash
from cidatf.recipes import STORE
from cidatf.storage.locks import FileLock

INDEX, STORE_VERSION = "index.sqlite", 1
TEACH, EXAM = "teach", "exam"
# Where labels come from. Only those of a test give way when the store is full.
SOURCE, SHOTS, SHEET, AUDIT, TEST = "source", "shots", "sheet", "audit", "test"
# An audit that was drawn where two models differ.
CONTEST = "audit of two models"
# Notes, of which only the newest are kept: a model's answers on the exams, a domain's last
# finding, and the checksum of a list of all labels.
ANSWERS, FINDINGS, LISTS = "answers", "finding", "list"
_MOST_NOTES = {ANSWERS: 30, FINDINGS: 500, LISTS: 30}
_IMAGE_FILE = re.compile(r"[0-9a-f]{32}\.png")
_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE domains (name TEXT PRIMARY KEY, retired INTEGER NOT NULL, last_seen TEXT);
CREATE TABLE images (
    digest TEXT PRIMARY KEY, domain TEXT NOT NULL, role TEXT NOT NULL, rank REAL NOT NULL,
    group_name TEXT NOT NULL, date TEXT NOT NULL);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, content TEXT NOT NULL, kind TEXT NOT NULL,
    path TEXT NOT NULL, checksum TEXT NOT NULL, date TEXT NOT NULL, edits TEXT NOT NULL,
    model TEXT NOT NULL, verdict TEXT);
CREATE TABLE labels (
    batch INTEGER REFERENCES batches ON DELETE CASCADE,
    image TEXT REFERENCES images ON DELETE CASCADE,
    label TEXT NOT NULL, PRIMARY KEY (image, batch));
CREATE INDEX labels_of_batch ON labels (batch);
"""


def digest_of(pixels: np.ndarray) -> str:
    return digest(pixels).hex()[:32]


@dataclasses.dataclass(frozen=True)
class NewImage:
    """`rank` is a number in 0..1 that its content fixes, so that a sample needs no memory."""

    pixels: np.ndarray
    domain: str
    role: str
    rank: float
    group: str


@dataclasses.dataclass(frozen=True)
class Batch:
    """Labels that were given together.

    Attributes:
        path, checksum: Of their file or folder. The path starts from the store.
        edits: The changes of classes that the model had had, by the key of each step.
        model: The fingerprint of the run that was given them, and then the key of its model.
    """

    kind: str
    path: str = ""
    checksum: str = ""
    edits: Sequence[Any] = ()
    model: str = ""


@dataclasses.dataclass(frozen=True)
class ExampleStore:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / INDEX).is_file()

    @property
    def owner(self) -> str | None:
        """The id of its lineage. A store whose first run was killed at once has none."""
        if not self.exists:
            return None
        with self._database() as database:
            has_tables = database.execute("PRAGMA user_version").fetchone()[0]
            return Contents(self.path, database).setting("lineage") if has_tables else None

    def summary(self) -> list[dict[str, Any]]:
        with self.read_only() as contents:
            return contents.summary()

    @contextlib.contextmanager
    def read_only(self) -> Iterator["Contents"]:
        """It takes no lock, and needs no right to write."""
        with self._database() as database:
            yield Contents(self.path, database)

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path / INDEX, timeout=60)) as database:
                database.row_factory = sqlite3.Row
                database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                if database.execute("PRAGMA user_version").fetchone()[0] > STORE_VERSION:
                    raise InputError(f"{str(self.path)!r} was written by a newer cidatf")
                yield database
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> OSError:
        return OSError(
            f"the example store {str(self.path)!r}: {error}. Name another by --examples_dir, "
            "or go without by --nokeep_examples"
        )

    @contextlib.contextmanager
    def opened(self, lineage: str) -> Iterator["Contents"]:
        """For one run at a time. Its changes take effect together, or not at all."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire()
        except OSError as error:
            raise self._unusable(error) from error
        with lock, self._database() as database:
            contents = Contents(self.path, database)
            with database:
                if not database.execute("PRAGMA user_version").fetchone()[0]:
                    database.executescript(f"BEGIN;{_TABLES}PRAGMA user_version={STORE_VERSION}")
                    contents.set("lineage", lineage)
                if contents.setting("lineage") != lineage:
                    raise InputError(
                        f"--examples_dir: {str(self.path)!r} holds the examples of an unrelated "
                        "model; choose another folder"
                    )
                yield contents
            if database.total_changes:
                contents.remove_unlisted_files()


@dataclasses.dataclass(frozen=True)
class Contents:
    """An open store."""

    path: Path
    database: sqlite3.Connection

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.database.execute(query, values).fetchall()

    def setting(self, name: str) -> Any:
        found = self.rows("SELECT value FROM settings WHERE name = ?", name)
        return found[0]["value"] if found else None

    def set(self, name: str, value: object) -> None:
        self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def notes(self, kind: str) -> dict[str, Any]:
        rows = self.rows("SELECT * FROM settings WHERE name GLOB ? ORDER BY rowid", f"{kind}: *")
        return {row["name"].removeprefix(f"{kind}: "): json.loads(row["value"]) for row in rows}

    def note(self, kind: str, name: str, value: object) -> None:
        """The oldest of its kind gives way."""
        self.set(f"{kind}: {name}", json.dumps(value))
        older = "SELECT name FROM settings WHERE name GLOB ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        self.rows(f"DELETE FROM settings WHERE name IN ({older})", f"{kind}: *", _MOST_NOTES[kind])

    def domains(self) -> dict[str, bool]:
        """Whether each is retired."""
        return {row["name"]: bool(row["retired"]) for row in self.rows("SELECT * FROM domains")}

    def images(self) -> dict[str, sqlite3.Row]:
        return {row["digest"]: row for row in self.rows("SELECT * FROM images ORDER BY digest")}

    def labels(self) -> list[sqlite3.Row]:
        """With their batches, the newest first."""
        return self.rows("SELECT * FROM labels JOIN batches ON id = batch ORDER BY id DESC")

    def summary(self) -> list[dict[str, Any]]:
        """A row for each domain."""
        query = """
            SELECT name, retired, last_seen,
                count(iif(role = ?, 1, NULL)) AS teach, count(iif(role = ?, 1, NULL)) AS exam,
                count(iif(digest IN (SELECT image FROM labels), 1, NULL)) AS labels
            FROM domains LEFT JOIN images ON domain = name GROUP BY name ORDER BY last_seen, name"""
        return [{**row, "retired": bool(row["retired"])} for row in self.rows(query, TEACH, EXAM)]

    def file(self, image: str) -> Path:
        return self.path / "images" / f"{image}.png"

    def pixels(self, image: str) -> np.ndarray | None:
        try:
            with Image.open(self.file(image)) as picture:
                return np.atleast_3d(np.asarray(picture))
        except OSError as error:
            warn(f"going on without the stored example {str(self.file(image))!r}: {error}")
            return None

    def meet(self, domain: str) -> None:
        """A retired domain that is learnt again is in use again."""
        self.rows("INSERT OR REPLACE INTO domains VALUES (?, 0, ?)", domain, now())

    def add_images(self, images: Sequence[NewImage]) -> list[str]:
        """Returns their digests. One that is here already keeps its domain and its role."""
        (self.path / "images").mkdir(exist_ok=True)
        digests = [digest_of(image.pixels) for image in images]
        for key, image in zip(digests, images, strict=True):
            row = key, image.domain, image.role, image.rank, image.group, now()
            added = self.database.execute("INSERT OR IGNORE INTO images VALUES (?,?,?,?,?,?)", row)
            if added.rowcount:
                self.rows("INSERT OR IGNORE INTO domains VALUES (?, 0, ?)", image.domain, now())
            if added.rowcount or not self.file(key).is_file():
                is_grey = image.pixels.shape[2] == 1
                picture = Image.fromarray(image.pixels[..., 0] if is_grey else image.pixels)
                picture.save(self.file(key), compress_level=1)
        return digests

    def set_role(self, images: Collection[str], role: str) -> None:
        changes = ((role, image) for image in images)
        self.database.executemany("UPDATE images SET role = ? WHERE digest = ?", changes)

    def add_labels(self, batch: Batch, labels: Mapping[str, str]) -> None:
        """The same labels again become the newest, and take no more room."""
        taught = batch.model if batch.kind == SHOTS else ""
        content = short_hash([batch.kind, taught, batch.edits, sorted(labels.items())])
        self.rows("DELETE FROM batches WHERE content = ?", content)
        told = batch.kind, batch.path, batch.checksum, now(), json.dumps(batch.edits), batch.model
        query = "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)"
        number = self.database.execute(query, (content, *told)).lastrowid
        rows = ((number, image, label) for image, label in labels.items())
        self.database.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)

    def last_batch(self) -> int:
        return self.rows("SELECT ifnull(max(id), 0) FROM batches")[0][0]

    def conclude(
        self, fingerprint: str, key: str, verdict: str, edits: Sequence[Any], after: int = 0
    ) -> None:
        """Records what came of a run's batches, whose classes are named as its model names them."""
        query = "UPDATE batches SET model = ?, verdict = ?, edits = ? WHERE model = ? AND id > ?"
        self.rows(query, key, verdict, json.dumps(edits), fingerprint, after)

    def delete_images(self, images: Collection[str]) -> None:
        self.database.executemany("DELETE FROM images WHERE digest = ?", zip(images))
        self.rows("DELETE FROM batches WHERE id NOT IN (SELECT batch FROM labels)")

    def bounds(self, role: str) -> tuple[int, int]:
        """Of one domain, and of all together."""
        usual = STORE.most_a_domain, STORE.most_in_all
        asked = self.setting("memory_size"), self.setting("memory_cap")
        return (asked[0] or usual[0], asked[1] or usual[1]) if role == TEACH else usual

    def trim(self) -> None:
        """Keeps each role within its bounds, at the cost of the largest domains."""
        query = """
            SELECT digest, row_number() OVER (
                PARTITION BY domain
                ORDER BY digest NOT IN (SELECT image FROM labels), iif(role = ?, rank, -rank)
            ) AS place
            FROM images WHERE role = ? AND digest NOT IN (
                SELECT image FROM labels JOIN batches ON id = batch WHERE kind != ?)
            ORDER BY place, rank"""
        for role in (TEACH, EXAM):
            (a_domain, in_all), rows = self.bounds(role), self.rows(query, EXAM, role, TEST)
            kept = min(sum(row["place"] <= a_domain for row in rows), in_all)
            self.delete_images([row["digest"] for row in rows[kept:]])

    def remove_unlisted_files(self) -> None:
        """Those of deleted images, and those that a killed run left."""
        listed = self.images()
        for file in (self.path / "images").glob("*.png"):
            if _IMAGE_FILE.fullmatch(file.name) and file.stem not in listed:
                file.unlink()
