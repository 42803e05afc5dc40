"""From the images that were listed to what a classifier takes: pixels, features or photos."""

import dataclasses
import hashlib
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cidatf.config.shared import ReadingConfig
from cidatf.data import files
from cidatf.data.domain import Domain, objects
from cidatf.data.photos import digest
from cidatf.errors import InputError, some, warn
from cidatf.features.cache import FeatureCache
from cidatf.features.extraction import extract
from cidatf.features.spaces import InputSpace
from cidatf.progress import bar

_SECONDS_BETWEEN_SAVES = 3
_CHUNK = 8192


class Preparer:
    """`admit` checks a job's images and fills the feature cache; `load` then cannot fail.

    `for_student` keeps arrays as they were given too, since a student prepares them in its own way.
    """

    def __init__(self, space: InputSpace, config: ReadingConfig, for_student: bool = False) -> None:
        self.space, self.config, self.for_student = space, config, for_student
        backbone = space.cached_backbone
        self.cache = FeatureCache(config.cache_dir, backbone) if backbone else None
        self._digests: dict[Path, bytes] = {}

    def __call__(self, *domains: Domain | None) -> list[Domain | None]:
        return [domain and self.load(domain) for domain in self.admit(*domains)]

    def admit(self, *domains: Domain | None, fills: bool = True) -> list[Domain | None]:
        """Returns the domains without the unreadable images, where those may be skipped."""
        listed = [domain for domain in domains if domain]
        images = [image for domain in listed for image in domain.images]
        needed = set()
        if self.cache:
            by_digest = [(self._digest(image), image) for image in images]
            needed = {key for key, _ in by_digest}
            missing = self.cache.missing(list(needed))
            images = [image for key, image in by_digest if key in missing]
        paths = list(dict.fromkeys(image for image in images if isinstance(image, Path)))
        # Pillow warns of huge images, which are about to be refused.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
            settled = [self.space.preprocessing.pixel_range] * len(paths)
            found = zip(paths, pool.map(files.fault, paths, settled), strict=True)
            faults = {path: fault for path, fault in found if fault}
        if faults:
            self._report(faults, listed)
            domains = tuple(domain and _without(domain, faults) for domain in domains)
            images = [i for i in images if not (isinstance(i, Path) and i in faults)]
        if self.cache and fills and images:
            self._fill(self.cache, {self._digest(image): image for image in images})
        if self.cache and fills:
            self.cache.trim(self.config.cache_limit, needed)
        return list(domains)

    def load(self, domain: Domain) -> Domain:
        prepared = self.space.prepare(domain, self)
        return (
            dataclasses.replace(prepared, originals=domain.images) if self.for_student else prepared
        )

    def parts(self, domain: Domain) -> Iterator[Domain]:
        """Admitted images, prepared. Only a part is in memory at a time."""
        for start in range(0, len(domain), _CHUNK):
            yield self.load(domain.take(slice(start, start + _CHUNK)))

    def chunks(self, domain: Domain) -> Iterator[np.ndarray]:
        return (part.images for part in self.parts(domain))

    def digests(self, images: np.ndarray) -> list[bytes]:
        return [self._digest(image) for image in images]

    def features(self, images: np.ndarray) -> np.ndarray:
        assert self.cache is not None
        digests = self.digests(images)
        while (features := self.cache.read(digests)) is None:
            lost, by_digest = self.cache.missing(digests), dict(zip(digests, images, strict=True))
            self._fill(self.cache, {key: by_digest[key] for key in lost})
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

    def _report(self, faults: dict[Path, str], domains: Sequence[Domain]) -> None:
        origins = dict.fromkeys(d.origin for d in domains if len(_readable(d, faults)) < len(d))
        count = f"{len(faults):,} image{'s' * (len(faults) > 1)} of {' and '.join(origins)}"
        lines = "".join(f"\n  {str(path)!r}: {fault}" for path, fault in faults.items())
        if not self.config.skip_bad_images:
            raise InputError(f"cannot read {count}; --skip_bad_images goes on without:{lines}")
        warn(f"skipping {count}:{lines}")

    def _fill(self, cache: FeatureCache, images: dict[bytes, Path | np.ndarray]) -> None:
        """Saves every few seconds, so that an interruption loses little."""
        backbone, quiet = self.space.cached_backbone, self.config.quiet
        assert backbone is not None
        digests, saved, unsaved = list(images), 0, []
        batches = extract(backbone, self.space.preprocessing, objects([*images.values()]))
        progress, clock = None, 0.0
        for batch in batches:
            if not np.isfinite(batch).all():
                raise InputError(f"the backbone {backbone.name!r} gives features that are NaN")
            clock = clock or time.monotonic()
            unsaved += list(batch)
            seconds, left = time.monotonic() - clock, len(digests) - saved - len(unsaved)
            if left and seconds < _SECONDS_BETWEEN_SAVES:
                continue
            cache.add(digests[saved : saved + len(unsaved)], np.stack(unsaved))
            if progress is None and left and not quiet:
                estimate = tqdm.format_interval(left * seconds / len(unsaved))
                print(
                    f"{len(digests):,} images are new to {backbone.name}, which will take about "
                    f"{estimate} ([h:]m:s). Their features are kept in {cache.path.parent}.",
                    file=sys.stderr,
                )
                progress = bar("features", len(digests), 0, quiet)
            if progress is not None:
                progress.update(len(unsaved))
            saved, unsaved, clock = saved + len(unsaved), [], time.monotonic()
        if progress is not None:
            progress.close()


def _readable(domain: Domain, faults: dict[Path, str]) -> Domain:
    return domain.take(np.array([not (isinstance(i, Path) and i in faults) for i in domain.images]))


def _without(domain: Domain, faults: dict[Path, str]) -> Domain:
    kept = _readable(domain, faults)
    if not len(kept):
        raise InputError(f"{domain.origin} has no readable image")
    if domain.labels is not None and (lost := set(domain.labels) - set(kept.required_labels())):
        raise InputError(f"{domain.origin} has no readable image of {some(sorted(lost))}")
    return kept
