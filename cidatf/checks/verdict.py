"""Ok, doubtful or failed, from label-free measurements."""

from collections.abc import Sequence
from typing import Any

from cidatf.checks.check import Check, Observations, Reference

LEVELS = ("ok", "doubtful", "failed")

Verdict = dict[str, Any]


def judge(
    checks: Sequence[Check], seen: Observations, reference: Reference, place: str = ""
) -> Verdict:
    """The worst check decides, and comes first among the reasons."""
    values = {c: value for c in checks if (value := c.measure(seen, reference)) is not None}
    ranks = {c: (value < c.doubtful) + (value < c.failed) for c, value in values.items()}
    reasons = [
        f"{place}{c.meaning} ({c.name}: {values[c]:.2f} < {c.doubtful}). {c.remedy}."
        for c in sorted(ranks, key=lambda check: -ranks[check])
        if ranks[c]
    ]
    level = LEVELS[max(ranks.values(), default=0)]
    return {"level": level, "reasons": reasons, "checks": {c.name: v for c, v in values.items()}}


def worst(*verdicts: Verdict) -> Verdict:
    """One verdict of a run's several stages, with each check's lowest value."""
    ranked = sorted(verdicts, key=lambda verdict: -LEVELS.index(verdict["level"]))
    checks: dict[str, float] = {}
    for verdict in verdicts:
        checks |= {n: min(value, checks.get(n, value)) for n, value in verdict["checks"].items()}
    reasons = [reason for verdict in ranked for reason in verdict["reasons"]]
    return {"level": ranked[0]["level"] if ranked else "ok", "reasons": reasons, "checks": checks}
