"""Is a model better than the one that it replaces? Ok, doubtful or failed."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from cidatf.checks.check import Check, Finding, Observations, Unmeasured
from cidatf.checks.forgetting import FORGETTING
from cidatf.checks.label_free import LABEL_FREE
from cidatf.checks.labeled import EARLIER, LABELS, LEFT_OUT, LOST_CLASS, SOURCE, TEST
from cidatf.errors import some

LEVELS = ("ok", "doubtful", "failed")
OF_THE_PAST = (EARLIER, *FORGETTING)
_OF_LABELS = (LABELS, TEST, LEFT_OUT, LOST_CLASS)
OF_ADAPTATION = (*_OF_LABELS, *OF_THE_PAST, *LABEL_FREE)
# Between models that are several steps apart, many changed answers are no sign of a breakdown.
OF_DISTANT_MODELS = (
    *_OF_LABELS,
    *OF_THE_PAST,
    *(dataclasses.replace(check, failed=None) for check in LABEL_FREE),
)
CHECKS = {check.name: check for check in (SOURCE, *OF_ADAPTATION)}

Verdict = dict[str, Any]

_LISTS = ("reasons", "forgets", "notes", "not_measured", "cleared_by_labels")


def judge(
    checks: Sequence[Check], seen: Observations, place: str = "", losses: Sequence[str] = ()
) -> Verdict:
    """The worst check decides, and comes first among the reasons.

    `losses` are reasons that are known without a check. They join `forgets`: what the model has
    lost of the past, which no labels of the new domain make up for.
    """
    results = {check: check.measure(seen) for check in checks}
    found = {check: each for check, each in results.items() if isinstance(each, Finding)}
    lacking = {check: each for check, each in results.items() if isinstance(each, Unmeasured)}
    alarms = {c: (c.rank(f), _reason(c, f)) for c, f in found.items() if c.rank(f)}
    # A loss on labels that may be chance is a doubt, and no finding.
    clear = [c for c in alarms if c.subject == "past" and (c.failed is None or alarms[c][0] == 2)]
    for check, each in lacking.items():
        names = some(c.name for c in lacking if lacking[c] == each)
        alarms[check] = 1, f"Could not measure {names}: {each.reason}."
    is_vouched = any(check.vouches(finding) for check, finding in found.items())
    cleared = [c for c in alarms if is_vouched and (c.subject == "images" or c in lacking)]
    standing = [(1, reason) for reason in losses]
    standing += [alarm for check, alarm in alarms.items() if check not in cleared]
    standing.sort(key=lambda alarm: -alarm[0])
    return {
        "level": LEVELS[standing[0][0] if standing else 0],
        "reasons": list(dict.fromkeys(place + reason for _, reason in standing)),
        "forgets": [place + reason for reason in (*losses, *(alarms[c][1] for c in clear))],
        "notes": [],
        "vouched": is_vouched,
        "checks": {check.name: finding.value for check, finding in found.items()},
        "alarms": {
            c.name: [LEVELS[alarms[c][0]], _bound(c, found[c])]
            for c in found
            if c in alarms and c not in cleared
        },
        "not_measured": [check.name for check in lacking],
        "cleared_by_labels": [check.name for check in cleared],
    }


def stated(level: str, *reasons: str) -> Verdict:
    """One that rests on no check."""
    return worst() | {"level": level, "reasons": list(reasons)}


def _bound(check: Check, finding: Finding) -> float | None:
    return check.failed if check.rank(finding) == 2 else check.doubtful


def value_text(value: float, bound: float | None = None) -> str:
    """With as many digits as show it to be under a bound that it has crossed."""
    digits = next((n for n in range(2, 7) if bound is None or round(value, n) < bound), 2)
    return f"{value:z.{digits}f}"


def _reason(check: Check, finding: Finding) -> str:
    classes = f", most of all for {some(finding.classes)}" if finding.classes else ""
    bound = _bound(check, finding)
    measured = f"{check.name}: {value_text(finding.value, bound)} < {bound}"
    return f"{check.meaning}{classes} ({measured}). {check.remedy}."


def worst(*verdicts: Verdict) -> Verdict:
    """One verdict of a run's several stages, with each check's lowest value.

    Labels vouch for it if they do for the last.
    """
    ranked = sorted(verdicts, key=lambda verdict: -LEVELS.index(verdict["level"]))
    checks: dict[str, float] = {}
    for verdict in verdicts:
        checks |= {n: min(value, checks.get(n, value)) for n, value in verdict["checks"].items()}
    lists = {
        name: list(dict.fromkeys(item for verdict in ranked for item in verdict[name]))
        for name in _LISTS
    }
    return {
        "level": ranked[0]["level"] if ranked else "ok",
        "vouched": bool(verdicts) and verdicts[-1]["vouched"],
        "checks": checks,
        "alarms": {n: alarm for v in ranked[::-1] for n, alarm in v["alarms"].items()},
        **lists,
    }
