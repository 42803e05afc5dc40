"""Ok, doubtful or failed, from label-free measurements."""

import dataclasses
from collections.abc import Mapping
from typing import Any

LEVELS = ("ok", "doubtful", "failed")

Verdict = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Check:
    """A measurement, the values below which it is doubtful and failed, and what that means."""

    title: str
    doubtful: float
    failed: float
    meaning: str


CHECKS = {
    "source": Check(
        "Held-out source accuracy, above chance",
        0.7,
        0.2,
        "The model reads its own source badly",
    ),
    "kept": Check(
        "Accuracy kept on earlier domains", 0.93, 0.8, "Earlier domains have been forgotten"
    ),
    "shots": Check("Shots given their own class", 0.95, 0.85, "The model misreads its own shots"),
    "spread": Check(
        "Variety of classes, against the parent's", 0.6, 0.35, "Classes have collapsed into a few"
    ),
    "filled": Check(
        "New classes with more than one image", 0.8, 0.3, "New classes found no members"
    ),
    "views": Check(
        "Agreement with augmented views", 0.7, 0.4, "Small changes to an image change its class"
    ),
    "neighbours": Check(
        "Agreement among neighbours", 0.55, 0.35, "Similar images get different classes"
    ),
    "recognised": Check(
        "Known classes that the parent also saw",
        0.6,
        0.45,
        "The domain may be too far from the last, so that classes got wrong names",
    ),
    "resemblance": Check(
        "Likeness of known classes to their past",
        0.45,
        0.4,
        "The images look like none of the known classes",
    ),
    # The same on pixels, which a mere change of framing lowers far more.
    "shapes": Check(
        "Likeness of known classes' pixels to their past",
        0.25,
        0.18,
        "The images look like none of the known classes",
    ),
    "novel": Check(
        "New shots stranger than known images",
        0.72,
        0.62,
        "Shots of new classes look like known classes",
    ),
}


def judge(values: Mapping[str, float], place: str = "") -> Verdict:
    """The worst check decides, and comes first among the reasons."""
    ranks = {
        name: (value < CHECKS[name].doubtful) + (value < CHECKS[name].failed)
        for name, value in values.items()
    }
    reasons = [
        f"{place}{CHECKS[name].meaning} ({name}: {values[name]:.2f} < {CHECKS[name].doubtful})."
        for name in sorted(ranks, key=lambda name: -ranks[name])
        if ranks[name]
    ]
    level = LEVELS[max(ranks.values(), default=0)]
    return {"level": level, "reasons": reasons, "checks": dict(values)}


def worst(*verdicts: Verdict) -> Verdict:
    """One verdict of a run's several stages, with each check's lowest value."""
    ranked = sorted(verdicts, key=lambda verdict: -LEVELS.index(verdict["level"]))
    checks: dict[str, float] = {}
    for verdict in verdicts:
        checks |= {n: min(value, checks.get(n, value)) for n, value in verdict["checks"].items()}
    reasons = [reason for verdict in ranked for reason in verdict["reasons"]]
    return {"level": ranked[0]["level"] if ranked else "ok", "reasons": reasons, "checks": checks}
