"""From the images that were listed to what a classifier takes: pixels, features or photos."""

import contextlib
import dataclasses
import hashlib
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cidatf.config.shared import ReadingConfig
from cidatf.data import files
from cidatf.data.domain import Domain, objects
from cidatf.data.photos import digest
from cidatf.data.ranges import PixelRange
from cidatf.errors import InputError, some, warn
from cidatf.features import bfloat16, cluster
from cidatf.features.cache import FeatureCache
from cidatf.features.extraction import extract
from cidatf.features.spaces import InputSpace
from cidatf.progress import bar

_SECONDS_BETWEEN_SAVES = 3
_CHUNK = 8192
# Images for each worker, between two exchanges of features.
_ROUND = 256

Faults = dict[Path, str]


class Preparer:
    """`admit` checks a job's images and fills the feature cache; `load` then cannot fail.

    `for_student` keeps arrays as they were given too, since a student prepares them in its own way.
    """

    def __init__(self, space: InputSpace, config: ReadingConfig, for_student: bool = False) -> None:
        self.space, self.config, self.for_student = space, config, for_student
        backbone = space.cached_backbone
        self.in_bfloat16 = space.bears_bfloat16 and not config.exact_features and bfloat16.is_fast()
        self.cache = (
            FeatureCache(config.cache_dir, backbone, self.in_bfloat16) if backbone else None
        )
        self._digests: dict[Path, bytes] = {}

    def __call__(self, *domains: Domain | None) -> list[Domain | None]:
        return [domain and self.load(domain) for domain in self.admit(*domains)]

    def admit(self, *domains: Domain | None, fills: bool = True) -> list[Domain | None]:
        """Returns the domains without the unreadable images, where those may be skipped."""
        listed = [domain for domain in domains if domain]
        images = [image for domain in listed for image in domain.images]
        needed: dict[bytes, Path | np.ndarray] = {}
        if self.cache:
            by_digest = [(self._digest(image), image) for image in images]
            needed = dict(by_digest)
            missing = self.cache.missing(list(needed))
            images = [image for key, image in by_digest if key in missing]
        if faults := faults_of(images, self.space.preprocessing.pixel_range):
            report_faults(faults, listed, self.config.skip_bad_images)
            domains = tuple(domain and _without(domain, faults) for domain in domains)
            needed = {key: image for key, image in needed.items() if not _is_in(image, faults)}
        if self.cache and fills:
            self._fill(self.cache, needed)
            self.cache.trim(self.config.cache_limit, needed)
        return list(domains)

    def load(self, domain: Domain) -> Domain:
        prepared = self.space.prepare(domain, self)
        return (
            dataclasses.replace(prepared, originals=domain.images) if self.for_student else prepared
        )

    def parts(self, domain: Domain) -> Iterator[Domain]:
        """Admitted images, prepared. Only a part is in memory at a time."""
        with bar("images", len(domain), 0, self.config.quiet or len(domain) <= _CHUNK) as progress:
            for start in range(0, len(domain), _CHUNK):
                yield (part := self.load(domain.take(slice(start, start + _CHUNK))))
                progress.update(len(part))

    def chunks(self, domain: Domain) -> Iterator[np.ndarray]:
        return (part.images for part in self.parts(domain))

    def digests(self, images: np.ndarray) -> list[bytes]:
        return [self._digest(image) for image in images]

    def features(self, images: np.ndarray) -> np.ndarray:
        assert self.cache is not None
        digests = self.digests(images)
        while (features := self.cache.read(digests)) is None:
            # The other workers may have lost none.
            with cluster.together(False):
                self._fill(self.cache, dict(zip(digests, images, strict=True)))
        return features

    def share_features(self, images: np.ndarray, copies: np.ndarray) -> None:
        """Gives copies at the model's size the cached features of their originals."""
        if self.cache and (features := self.cache.read(self.digests(images))) is not None:
            self.cache.add(self.digests(copies), features)

    def _digest(self, image: Path | np.ndarray) -> bytes:
        if not isinstance(image, Path):
            return digest(image)
        if image not in self._digests:
            try:
                key = digest(image)
                if files.is_deep(image):
                    # Its pixels depend on the range that it is read in.
                    span = repr(self.space.preprocessing.pixel_range)
                    key = hashlib.sha256(key + span.encode()).digest()
                self._digests[image] = key
            except OSError:
                # It is in no cache, so it will be checked, and named among the faults.
                self._digests[image] = b""
        return self._digests[image]

    def _fill(self, cache: FeatureCache, images: Mapping[bytes, Path | np.ndarray]) -> None:
        """Computes the features that no worker has, and hands round those that one lacks."""
        cluster.require_alike(f"{self.in_bfloat16} {len(images)}", "images and kind of processor")
        (worker, workers), missing = cluster.place(), cache.missing(list(images))
        own = np.array([key not in missing for key in images], bool)
        has = np.stack([np.frombuffer(each, bool) for each in cluster.gathered(own.tobytes())])
        digests, is_wanted, is_new = objects([*images]), ~has.all(axis=0), ~has.any(axis=0)
        makers = np.where(is_new, np.cumsum(is_new) % workers, has.argmax(axis=0))
        wanted, progress = np.flatnonzero(is_wanted), _Progress(self, int(is_new.sum()), workers)
        size = _ROUND * workers if workers > 1 else max(len(wanted), 1)
        with contextlib.closing(progress):
            for rows in (wanted[start : start + size] for start in range(0, len(wanted), size)):
                shares = [digests[rows[makers[rows] == each]].tolist() for each in range(workers)]
                new = {key: images[key] for key in shares[worker] if key in missing}
                self._compute(cache, new, progress)
                if workers > 1:
                    self._hand_round(cache, shares, shares[worker])

    def _hand_round(self, cache: FeatureCache, shares: list[list[bytes]], own: list[bytes]) -> None:
        if (features := cache.read(own)) is None:
            raise OSError(f"another run has trimmed {str(cache.path)!r}; raise --cache_limit")
        for keys, sent in zip(shares, cluster.gathered(features.tobytes()), strict=True):
            cache.add(keys, np.frombuffer(sent, cache.dtype).reshape(len(keys), cache.width))

    def _compute(
        self, cache: FeatureCache, images: Mapping[bytes, Path | np.ndarray], progress: "_Progress"
    ) -> None:
        """Saves every few seconds, so that an interruption loses little."""
        if not images or not (backbone := self.space.cached_backbone):
            return
        digests, saved, unsaved, clock = list(images), 0, [], 0.0
        pictures = objects([*images.values()])
        for batch in extract(backbone, self.space.preprocessing, pictures, self.in_bfloat16):
            if not np.isfinite(batch).all():
                raise InputError(f"the backbone {backbone.name!r} gives features that are NaN")
            clock = clock or time.monotonic()
            unsaved += list(batch)
            seconds, left = time.monotonic() - clock, len(digests) - saved - len(unsaved)
            if not left or seconds >= _SECONDS_BETWEEN_SAVES:
                cache.add(digests[saved : saved + len(unsaved)], np.stack(unsaved))
                progress.add(len(unsaved), seconds)
                saved, unsaved, clock = saved + len(unsaved), [], time.monotonic()


class _Progress:
    """Of a backbone's pass, shown by the chief once it is clear that the pass takes a while."""

    def __init__(self, preparer: Preparer, images: int, workers: int) -> None:
        self.preparer, self.images, self.workers = preparer, images, workers
        self.is_quiet = preparer.config.quiet or cluster.place()[0] > 0
        self.bar: tqdm | None = None

    def add(self, count: int, seconds: float) -> None:
        """The other workers are taken to have done as many."""
        count, cache = count * self.workers, self.preparer.cache
        if self.bar is None and count < self.images and cache and not self.is_quiet:
            estimate = tqdm.format_interval((self.images - count) * seconds / count)
            backbone = self.preparer.space.cached_backbone
            assert backbone is not None
            print(
                f"{self.images:,} images are new to {backbone.name}, which will take about "
                f"{estimate} ([h:]m:s). Their features are kept in {cache.path.parent}.",
                file=sys.stderr,
            )
            self.bar = bar("features", self.images, 0, False)
        if self.bar is not None:
            self.bar.update(min(count, self.images - self.bar.n))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def faults_of(images: Iterable[Path | np.ndarray], span: PixelRange | None) -> Faults:
    """Why each file that cannot be read cannot."""
    paths, faults = list(dict.fromkeys(i for i in images if isinstance(i, Path))), Faults()
    # Pillow warns of huge images, which are about to be refused.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
        for part in (paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK)):
            found = zip(part, pool.map(files.fault, part, [span] * len(part)), strict=True)
            faults |= {path: fault for path, fault in found if fault}
    return faults


def fault_lines(faults: Faults) -> str:
    return "".join(f"\n  {str(path)!r}: {fault}" for path, fault in faults.items())


def report_faults(
    faults: Faults, domains: Sequence[Domain], skips: bool, has_gone_on: bool = False
) -> None:
    origins = dict.fromkeys(d.origin for d in domains if len(readable(d, faults)) < len(d))
    count = f"{len(faults):,} image{'s' * (len(faults) > 1)} of {' and '.join(origins)}"
    lines = fault_lines(faults)
    if has_gone_on and not skips:
        raise InputError(
            f"cannot read {count}. All others were used, and --skip_bad_images makes this a "
            f"warning:{lines}"
        )
    if not skips:
        raise InputError(f"cannot read {count}; --skip_bad_images goes on without:{lines}")
    warn(f"skipping {count}:{lines}")


def _is_in(image: Path | np.ndarray, faults: Faults) -> bool:
    return isinstance(image, Path) and image in faults


def readable(domain: Domain, faults: Faults) -> Domain:
    return domain.take(np.array([not _is_in(image, faults) for image in domain.images]))


def _without(domain: Domain, faults: Faults) -> Domain:
    kept = readable(domain, faults)
    if not len(kept):
        raise InputError(f"{domain.origin} has no readable image")
    if domain.labels is not None and (lost := set(domain.labels) - set(kept.required_labels())):
        raise InputError(f"{domain.origin} has no readable image of {some(sorted(lost))}")
    return kept
