"""Is a model better than the one that it replaces? Ok, doubtful or failed."""

from collections.abc import Sequence
from typing import Any

from cidatf.checks.check import Check, Finding, Observations, Unmeasured
from cidatf.checks.label_free import LABEL_FREE
from cidatf.checks.labeled import EARLIER, LEFT_OUT, SOURCE, TEST
from cidatf.errors import some

LEVELS = ("ok", "doubtful", "failed")
OF_ADAPTATION = (TEST, EARLIER, LEFT_OUT, *LABEL_FREE)
CHECKS = {check.name: check for check in (SOURCE, *OF_ADAPTATION)}

Verdict = dict[str, Any]

_UNPROVEN = (
    "It goes on from a model that did not pass its own verdict, so being like that proves "
    "nothing. Go on from the last good model, or give labeled test images."
)


def judge(
    checks: Sequence[Check], seen: Observations, place: str = "", parent_passed: bool = True
) -> Verdict:
    """The worst check decides, and comes first among the reasons."""
    results = {check: check.measure(seen) for check in checks}
    found = {check: each for check, each in results.items() if isinstance(each, Finding)}
    lacking = {check: each for check, each in results.items() if isinstance(each, Unmeasured)}
    alarms = {c: (c.rank(f), _reason(c, f)) for c, f in found.items() if c.rank(f)}
    for check, each in lacking.items():
        names = some(c.name for c in lacking if lacking[c] == each)
        alarms[check] = 1, f"Could not measure {names}: {each.reason}."
    is_vouched = any(check.vouches(finding) for check, finding in found.items())
    cleared = [check for check in alarms if is_vouched and not check.uses_labels]
    standing = [alarm for check, alarm in alarms.items() if check not in cleared]
    if not parent_passed and not is_vouched:
        standing.append((1, _UNPROVEN))
    standing.sort(key=lambda alarm: -alarm[0])
    return {
        "level": LEVELS[standing[0][0] if standing else 0],
        "reasons": list(dict.fromkeys(place + reason for _, reason in standing)),
        "checks": {check.name: finding.value for check, finding in found.items()},
        "not_measured": [check.name for check in lacking],
        "cleared_by_labels": [check.name for check in cleared],
    }


def _reason(check: Check, finding: Finding) -> str:
    classes = f", most of all for {some(finding.classes)}" if finding.classes else ""
    bound = check.failed if check.rank(finding) == 2 else check.doubtful
    measured = f"{check.name}: {finding.value:.2f} < {bound}"
    return f"{check.meaning}{classes} ({measured}). {check.remedy}."


def worst(*verdicts: Verdict) -> Verdict:
    """One verdict of a run's several stages, with each check's lowest value."""
    ranked = sorted(verdicts, key=lambda verdict: -LEVELS.index(verdict["level"]))
    checks: dict[str, float] = {}
    for verdict in verdicts:
        checks |= {n: min(value, checks.get(n, value)) for n, value in verdict["checks"].items()}
    lists = {
        name: list(dict.fromkeys(item for verdict in ranked for item in verdict[name]))
        for name in ("reasons", "not_measured", "cleared_by_labels")
    }
    return {"level": ranked[0]["level"] if ranked else "ok", "checks": checks, **lists}
