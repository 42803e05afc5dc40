"""Draws the shots of a benchmark, and checks those of a user."""

import re

import numpy as np

from cidatf.config import CidaConfig
from cidatf.data.domain import Domain
from cidatf.data.names import lookalikes
from cidatf.data.photos import distinct, is_among
from cidatf.errors import InputError, some, warn


def draw_shots(target: Domain, config: CidaConfig) -> Domain | None:
    rng, rows = np.random.default_rng(config.seed), []
    for name in config.new_classes:
        members = np.flatnonzero(target.labels == name)
        if len(members) < config.num_shots:
            raise InputError(f"--num_shots: the class {name!r} has only {len(members)} images")
        rows.append(rng.choice(members, config.num_shots, replace=False))
    return target.take(np.concatenate(rows)) or None


def warn_of_slips(new: tuple[str, ...], known: list[str]) -> None:
    for name in new:
        if close := lookalikes(name, known):
            warn(
                f"{name!r} becomes a new class, and is spelt nearly as "
                f"{some(close)}; if that is a typo, correct it or use --aliases"
            )


def check_shots(shots: Domain, rejects: Domain | None) -> None:
    if unnamed := [name for name in shots.class_names() if re.fullmatch(r"group_\d+", name)]:
        warn(
            f"{shots.origin}: {some(unnamed)} will become classes under these names; "
            "rename each folder, or delete it"
        )
    first, places = distinct(shots.images)
    labels = shots.required_labels()
    for row in np.flatnonzero(labels != labels[first[places]]):
        other = shots.ids[first[places[row]]]
        raise InputError(
            f"{shots.origin}: {other!r} and {shots.ids[row]!r} are one image in two classes"
        )
    if rejects:
        for image in shots.ids[is_among(shots.images, rejects.images)]:
            raise InputError(f"{shots.origin}: {image!r} is in --reject too, or is marked as junk")
