"""What makes a run the same run: its fingerprint, and the flags that repeat it."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from cidatf import plugins
from cidatf.config.experiments import TuneConfig
from cidatf.config.learning import JobConfig
from cidatf.config.values import DATA_FLAGS, SET_BY_SEARCH, is_path
from cidatf.data.domain import Domain
from cidatf.data.photos import content
from cidatf.model.lineage import short_hash

# Where things lie does not change what is trained; the data's content is hashed instead.
_PLACES = (
    "output_dir",
    "data_dir",
    "cache_dir",
    "cache_limit",
    "data_hint",
    "export_dir",
    "examples_dir",
)
_MANNERS = (
    "export",
    "overwrite",
    "quiet",
    "report",
    "explain",
    "skip_bad_images",
    "callbacks",
    "unattended",
)


def settings_of(config: JobConfig) -> dict[str, Any]:
    """What bears on the result and is not at its default, so that a new flag changes no hash."""
    defaults = {field.name: field.default for field in dataclasses.fields(config)}
    given = {name: value for name, value in vars(config).items() if name not in _PLACES + _MANNERS}
    return {
        name: value
        for name, value in given.items()
        if value is not None and (name in (*DATA_FLAGS, "predictions") or value != defaults[name])
    }


def fingerprint(config: JobConfig, start: Any, data: Iterable[Domain | None]) -> str:
    """`start` describes the parent, or the architecture of a first model."""
    # The start and the data say what these came to.
    settled = ["model", "contrast", "all_images", "descriptions", *DATA_FLAGS]
    settled += ["classifier", "predictions"]
    settings = {n: v for n, v in settings_of(config).items() if n not in settled}
    contents = [_content(domain) if domain else None for domain in data]
    return short_hash([settings, plugins.digests(settings), start, contents])


def _content(domain: Domain) -> Any:
    labels = None if domain.labels is None else domain.labels.tolist()
    groups = domain.group_names[domain.group_names != ""].tolist()
    return [hashlib.sha256(content(domain.images).data).hexdigest(), labels, *groups]


def flagfile(config: JobConfig) -> str:
    """The flags that repeat a run."""
    lines = []
    searched = SET_BY_SEARCH if isinstance(config, TuneConfig) else ()
    unwritten = ("overwrite", "quiet", "callbacks", *searched)
    for name, value in vars(config).items():
        if value is None or name in unwritten:
            continue
        several = isinstance(value, Sequence) and not isinstance(value, str)
        items = list(value) if several else [value]
        if name in (*DATA_FLAGS, "descriptions", "predictions") and not all(map(is_path, items)):
            lines.append(f"# {name} was passed in memory")
        elif items:
            lines.append(f"--{name}={','.join(map(_quoted, items)) if several else value}")
    return "\n".join(lines) + "\n"


def _quoted(item: object) -> str:
    """List flags are read as a CSV row."""
    text = str(item)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
