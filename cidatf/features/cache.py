"""What is worth keeping between runs: wrapped backbones, and the features of images."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from cidatf.config.learning import RunConfig
from cidatf.config.values import PRETRAINED, PathLike
from cidatf.data.preprocessing import Preprocessing
from cidatf.errors import InputError, warn
from cidatf.features import mobilenet
from cidatf.features.backbones import Backbone, blocks_of, reads_text, wrapped
from cidatf.features.hub import Snapshot
from cidatf.storage.atomic import file_digest, read_record, replacing, write_json
from cidatf.storage.locks import FileLock

# Raise it with any change to decoding, resizing or wrapping, so that old entries go unused.
_VERSION = 2
_ENTRY = re.compile(r"(backbone|features)-[0-9a-f]{16}(-2)?(-bfloat16)?\.(keras|sqlite)")
# A run that is still training may need what it used so lately.
_SECONDS_IN_USE = 24 * 3600


def _suffix(name: str) -> str:
    """Entries without it may hold a user's backbone with the wrong scaling, or augmenting."""
    return "" if name in PRETRAINED else "-2"


def cache_folder(cache_dir: PathLike | None) -> Path:
    folder = Path(cache_dir or _usual_folder() or _for_this_process().name, f"v{_VERSION}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--cache_dir: {error}") from error
    return folder


def _usual_folder() -> Path | None:
    """None for a user with no home to write to, as in a container."""
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cidatf")
        folder.mkdir(parents=True, exist_ok=True)
        return folder if os.access(folder, os.W_OK) else None
    return None


@functools.cache
def _for_this_process() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="cidatf-")


def origin_of(name: str) -> list[str] | str:
    """What a network is known by: its files' digests, or else its name on a hub."""
    local = None if name in PRETRAINED or not Path(name).exists() else Path(name)
    files = sorted(local.rglob("*")) if local and local.is_dir() else [local]
    return [file_digest(f) for f in files if f and f.is_file()] or PRETRAINED.get(name, name)


def fetch_backbone(name: str, config: RunConfig) -> tuple[Backbone, Preprocessing]:
    # A user who names a layer or a pooling means that one, and a finetuned layer learns texture.
    with_depths = not (config.feature_layer or config.pooling or config.finetune)
    options = config.feature_layer, config.image_size, config.scaling, config.pooling, with_depths
    backbone, preprocessing = wrapped_once(name, options, config.cache_dir)
    return dataclasses.replace(backbone, finetuned=config.finetune), preprocessing


def wrapped_once(
    name: str, options: tuple[Any, ...], cache_dir: PathLike | None
) -> tuple[Backbone, Preprocessing]:
    """`options` are those of `wrapped`. A hub is asked only the first time."""
    origin = origin_of(name)
    revision = snapshot.revision if (snapshot := Snapshot.of(name)) else ""

    def build() -> keras.Model:
        try:
            return wrapped(name, *options)
        except InputError as error:
            raise InputError(f"--backbone={name}: {error}") from error

    backbone, shape = kept_backbone(name, [origin, revision, options], cache_dir, build)
    backbone = dataclasses.replace(
        backbone,
        name=name if isinstance(origin, str) else Path(name).name,
        revision=revision,
        reads_text=reads_text(name) and options[0] is None,
    )
    # Beside so small a network, decoding a whole photo would take nearly all of the time.
    reduces = snapshot is not None and snapshot.repository == mobilenet.V4
    return backbone, Preprocessing(shape[0], shape[1], reduces=reduces)


def kept_backbone(
    name: str, identity: Any, cache_dir: PathLike | None, build: Callable[[], keras.Model]
) -> tuple[Backbone, list[int]]:
    """The frozen backbone that `identity` stands for, and the width and channels of its images."""
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    file = cache_folder(cache_dir) / f"backbone-{key}{_suffix(name)}.keras"
    record = file.with_suffix(".json")
    with FileLock(file.with_suffix(".lock")):
        facts = read_record(record)
        if not file.is_file() or facts.get("sha256") != file_digest(file):
            network = build()
            with replacing(file) as draft:
                network.save(draft)
            shapes = {"input": network.input.shape[2:], "width": network.output.shape[1]}
            shapes["blocks"] = blocks_of(network)
            write_json(record, facts := {**shapes, "sha256": file_digest(file)})
    _touch(file)
    backbone = Backbone(name, facts["width"], facts["sha256"], False, file, key)
    return dataclasses.replace(backbone, blocks=tuple(facts.get("blocks", ()))), facts["input"]


def _touch(file: Path) -> None:
    """Marks an entry as used. Another user's may not allow that."""
    with contextlib.suppress(OSError):
        os.utime(file)


class FeatureCache:
    """One backbone's features, by the digest of each image. Several runs may share it at once."""

    def __init__(
        self, cache_dir: PathLike | None, backbone: Backbone, in_bfloat16: bool = False
    ) -> None:
        precision = "-bfloat16" if in_bfloat16 else ""
        name = f"features-{backbone.sha256[:16]}{_suffix(backbone.name)}{precision}.sqlite"
        self.path = cache_folder(cache_dir) / name
        _touch(self.path)
        self.width, self.dtype = backbone.width, backbone.dtype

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
        rows = zip(digests, map(bytes, features.astype(self.dtype)), strict=True)
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def read(self, digests: Sequence[bytes]) -> np.ndarray | None:
        """None if another run has trimmed some of them away."""
        features = np.empty((len(digests), self.width), self.dtype)
        query = "SELECT vector FROM features WHERE image = ?"
        with self._transaction() as database:
            for row, key in enumerate(digests):
                if (found := database.execute(query, [key]).fetchone()) is None:
                    return None
                features[row] = np.frombuffer(found[0], self.dtype)
        return features

    def trim(self, gigabytes: float, needed: Collection[bytes]) -> None:
        """Drops what other backbones left, the longest unused first, and then the oldest rows."""
        entries = {p: p.stat() for p in self.path.parent.iterdir() if _ENTRY.fullmatch(p.name)}
        excess = sum(entry.st_size for entry in entries.values()) - gigabytes * 1e9
        for path, entry in sorted(entries.items(), key=lambda item: item[1].st_mtime):
            if excess > 0 and path != self.path and time.time() - entry.st_mtime > _SECONDS_IN_USE:
                path.unlink(missing_ok=True)
                excess -= entry.st_size
        if excess <= 0:
            return
        with self._transaction() as database:
            keys = [key for (key,) in database.execute("SELECT image FROM features ORDER BY rowid")]
            # A tenth more, since giving the room back rewrites the whole file.
            count = int(len(keys) * (excess / entries[self.path].st_size + 0.1))
            spare = [(key,) for key in keys if key not in needed][:count]
            database.executemany("DELETE FROM features WHERE image = ?", spare)
            database.commit()
            if spare:
                database.execute("VACUUM")
        if entries[self.path].st_size - self.path.stat().st_size < excess:
            warn(f"what is in use keeps {str(self.path.parent)!r} above --cache_limit")
