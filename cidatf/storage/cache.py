"""What is worth keeping between runs: wrapped backbones, and the features of images."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np

from cidatf.config import PRETRAINED, PathLike, RunConfig
from cidatf.data.preprocessing import Preprocessing
from cidatf.errors import InputError
from cidatf.networks.backbones import Backbone, wrapped
from cidatf.storage.atomic import file_digest, replacing, write_json

# Raise it with any change to decoding, resizing or wrapping, so that old entries go unused.
_VERSION = 1


def cache_folder(cache_dir: PathLike | None) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cidatf")
    folder = Path(cache_dir or usual, f"v{_VERSION}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--cache_dir: {error}") from error
    return folder


def fetch_backbone(name: str, config: RunConfig) -> tuple[Backbone, Preprocessing]:
    """Wraps a backbone once. A hub is asked only the first time."""
    local = None if name in PRETRAINED or not Path(name).exists() else Path(name)
    files = sorted(local.rglob("*")) if local and local.is_dir() else [local]
    origin = [file_digest(f) for f in files if f and f.is_file()] or PRETRAINED.get(name, name)
    options = config.feature_layer, config.image_size, config.scaling
    key = hashlib.sha256(json.dumps([origin, options]).encode()).hexdigest()[:16]
    file = cache_folder(config.cache_dir) / f"backbone-{key}.keras"
    record = file.with_suffix(".json")
    with filelock.FileLock(file.with_suffix(".lock")):
        facts = json.loads(record.read_text()) if record.is_file() and file.is_file() else {}
        if not facts or facts["sha256"] != file_digest(file):
            try:
                network = wrapped(name, *options)
            except InputError as error:
                raise InputError(f"--backbone={name}: {error}") from error
            with replacing(file) as draft:
                network.save(draft)
            shapes = {"input": network.input.shape[2:], "width": network.output.shape[1]}
            write_json(record, facts := {**shapes, "sha256": file_digest(file)})
    label = local.name if local else name
    backbone = Backbone(label, facts["width"], facts["sha256"], config.finetune, file)
    return backbone, Preprocessing(*facts["input"])


class FeatureCache:
    """One backbone's features, by the digest of each image. Several runs may share it at once."""

    def __init__(self, cache_dir: PathLike | None, backbone: Backbone) -> None:
        self.path = cache_folder(cache_dir) / f"features-{backbone.sha256[:16]}.sqlite"
        self.width = backbone.width

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS features (image BLOB UNIQUE, vector)")
                yield database
        except sqlite3.Error as error:
            raise OSError(
                f"the feature cache {str(self.path)!r}: {error}; it can be deleted at any time"
            ) from error

    def missing(self, digests: Sequence[bytes]) -> set[bytes]:
        query = "SELECT 1 FROM features WHERE image = ?"
        with self._transaction() as database:
            return {key for key in digests if not database.execute(query, [key]).fetchone()}

    def add(self, digests: Sequence[bytes], features: np.ndarray) -> None:
        rows = zip(digests, map(bytes, features.astype(np.float16)), strict=True)
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def read(self, digests: Sequence[bytes]) -> np.ndarray:
        features = np.empty((len(digests), self.width), np.float16)
        query = "SELECT vector FROM features WHERE image = ?"
        with self._transaction() as database:
            for row, key in enumerate(digests):
                features[row] = np.frombuffer(database.execute(query, [key]).fetchone()[0], "f2")
        return features
