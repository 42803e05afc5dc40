"""Draws the shots of a benchmark, and checks those of a user."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from cidatf.config.learning import CidaConfig
from cidatf.data.domain import Domain
from cidatf.data.names import lookalikes
from cidatf.data.photos import distinct, is_among
from cidatf.errors import InputError, some
from cidatf.model.folder import ModelFolder

# A class of so few images, beside a larger one of nearly its name, is a slip of the finger.
_STRAY_ROWS = 2


def draw_shots(target: Domain, config: CidaConfig) -> Domain | None:
    rng, rows = np.random.default_rng(config.seed), []
    for name in config.drawn_classes:
        members = np.flatnonzero(target.labels == name)
        if len(members) < config.num_shots:
            raise InputError(f"--num_shots: the class {name!r} has only {len(members)} images")
        rows.append(rng.choice(members, config.num_shots, replace=False))
    return target.take(np.concatenate(rows)) or None


def slips(new: Sequence[str], known: Sequence[str], labels: np.ndarray) -> list[str]:
    """Says of each new class which one it may be a typo of: a known one, or one no rarer."""
    counts, found = Counter(labels.tolist()), []
    for name in new:
        others = [*known, *(n for n in new if n != name and counts[n] >= counts[name])]
        if close := lookalikes(name, others):
            found.append(f"{name!r} is probably a typo of {some(close)}")
    return found


def refuse_slips(
    shots: Domain, new: Sequence[str], known: Sequence[str], meant: Collection[str]
) -> None:
    """One mistyped row would become a class, and take the images of the right one."""
    unsure = [name for name in new if name not in meant]
    if found := slips(unsure, [*known, *(n for n in new if n in meant)], shots.required_labels()):
        raise InputError(
            f"{shots.origin}: {found[0]}. Correct it, or use --aliases; "
            "if it is a class of its own, name it in --new_classes"
        )


def refuse_stray_rows(source: Domain) -> None:
    counts = Counter(source.required_labels().tolist())
    for name in (name for name in counts if counts[name] <= _STRAY_ROWS):
        if close := lookalikes(name, (n for n in counts if counts[n] > 2 * _STRAY_ROWS)):
            raise InputError(
                f"{source.origin}: {name!r} is probably a typo of {some(close)}. Correct it, or "
                "use --aliases; if it is a class of its own, list all in --shared_classes"
            )


def refuse_unnamed_groups(
    shots: Domain, new: Sequence[str], meant: Collection[str], parent: ModelFolder | None
) -> None:
    """Those that `discover` made, and that nobody renamed."""
    for name in (n for n in new if re.fullmatch(r"group_\d+", n) and n not in meant):
        hint = ""
        if parent:
            given = parent.predictor().classifier.labels(shots.only([name]).images)
            likely = parent.architecture.class_names[np.bincount(given).argmax()]
            hint = f", and the model takes it for {likely!r}"
        raise InputError(
            f"{shots.origin}: {name!r} still has the name that `discover` gave it{hint}. "
            "Rename its folder, or delete it; if that is its class, name it in --new_classes"
        )


def refuse_twice_labeled(labeled: Domain) -> None:
    first, places = distinct(labeled.images)
    labels = labeled.required_labels()
    if len(rows := np.flatnonzero(labels != labels[first[places]])):
        pair = [first[places[rows[0]]], rows[0]]
        (one, other), classes = labeled.ids[pair], some(labels[pair])
        more = f" There are {len(rows) - 1:,} more such." * (len(rows) > 1)
        raise InputError(
            f"{labeled.origin}: {one!r} and {other!r} are one image in two classes, {classes}."
            f"{more} `cidatf review --check` lists them, and saves mended labels"
        )


def check_shots(shots: Domain, rejects: Domain | None) -> None:
    refuse_twice_labeled(shots)
    if rejects:
        for image in shots.ids[is_among(shots.images, rejects.images)]:
            raise InputError(f"{shots.origin}: {image!r} is in --reject too, or is marked as junk")
