"""A run's verdict: ok, doubtful or failed. Labels outrank the advice of the checks without them."""

from collections.abc import Mapping, Sequence
from typing import Any

from cidatf.checks.answers import Answers
from cidatf.checks.check import Check, Finding, Seen, Unmeasured
from cidatf.checks.claims import EARLIER, Claim
from cidatf.checks.decision import Decision, unattended
from cidatf.checks.tally import REFUTED, Tally
from cidatf.errors import some

LEVELS = ("ok", "doubtful", "failed")
Verdict = dict[str, Any]


def advice(checks: Sequence[Check[Seen]], seen: Seen, place: str = "") -> Verdict:
    """The worst check decides, and comes first among the reasons. `place` starts each of them."""
    verdicts, lacking = [], {}
    for check in checks:
        if isinstance(found := check.measure(seen), Unmeasured):
            lacking[check.name] = found.reason
        elif found:
            verdicts.append(
                _of_finding(check, found, place) | {"checks": {check.name: found.value}}
            )
    for reason in dict.fromkeys(lacking.values()):
        names = [name for name in lacking if lacking[name] == reason]
        told = f"{place}Could not measure {some(names)}: {reason}."
        verdicts.append(stated("doubtful", told) | {"not_measured": names})
    return worst(*verdicts)


def _of_finding(check: Check, finding: Finding, place: str) -> Verdict:
    if (level := LEVELS[check.rank(finding)]) == "ok":
        return stated(level)
    bound = check.failed if level == "failed" else check.doubtful
    classes = f", most of all for {some(finding.classes)}" if finding.classes else ""
    measured = f"{check.name}: {_under(finding.value, bound or 0)} < {bound}"
    reason = f"{place}{check.meaning}{classes} ({measured}). {check.remedy}."
    return stated(level, reason) | {"alarms": {check.name: [level, bound]}}


def _under(value: float, bound: float) -> str:
    """With as many digits as show it to be under the bound."""
    return f"{value:z.{next((n for n in range(2, 7) if round(value, n) < bound), 2)}f}"


def stated(level: str, *reasons: str) -> Verdict:
    """One that rests on no check."""
    return worst() | {"level": level, "reasons": list(reasons)}


def worst(*verdicts: Verdict) -> Verdict:
    """One verdict of several, with each check's lowest value."""
    ranked = sorted(verdicts, key=lambda verdict: -LEVELS.index(verdict["level"]))
    checks: dict[str, float] = {}
    for verdict in verdicts:
        checks |= {n: min(value, checks.get(n, value)) for n, value in verdict["checks"].items()}
    return {
        "level": ranked[0]["level"] if ranked else "ok",
        "checks": checks,
        "alarms": {name: alarm for v in ranked[::-1] for name, alarm in v["alarms"].items()},
        **{
            name: list(dict.fromkeys(item for verdict in ranked for item in verdict[name]))
            for name in ("reasons", "not_measured")
        },
    }


def advice_of(step: Mapping[str, Any]) -> Verdict:
    """Of a step of a lineage. Earlier releases stored only the level of their verdict."""
    level = step.get("verdict", "ok")
    reasons = [] if level == "ok" else [f"Its run ended with the verdict {level!r}."]
    return step.get("advice") or stated(level, *reasons)


def verdict_of(advised: Verdict, decision: Decision, answers: Answers, notes: list[str]) -> Verdict:
    """A refuted claim fails it, and an earlier domain that may have lost makes it doubtful."""
    cleared = [*advised["alarms"], *advised["not_measured"]] if decision.is_vouched else []
    if decision.is_vouched:
        advised = advised | {"level": "ok", "reasons": [], "alarms": {}}
    findings, forgets = [], []
    for claim, found in decision.obstacles(unattended):
        if claim.subject == EARLIER:
            forgets.append(obstacle_text(claim, found))
        if claim.subject == EARLIER or found.status == REFUTED:
            level = "failed" if found.status == REFUTED else "doubtful"
            findings.append(stated(level, obstacle_text(claim, found)))
    verdict = worst(*findings, advised)
    gains = (answers.after == answers.labels).astype(int) - (answers.before == answers.labels)
    for name, rows in {"test": answers.is_new, "earlier": ~answers.is_new}.items():
        if (labeled := rows & answers.is_given).any():
            verdict["checks"][name] = float(gains[labeled].mean())
    more = {"forgets": forgets, "notes": notes, "cleared_by_labels": cleared}
    return verdict | more | {"vouched": decision.is_vouched}


def obstacle_text(claim: Claim, found: Tally) -> str:
    title = claim.title.replace("It ", "it ", 1) if claim.title.startswith("It ") else claim.title
    if found.status == REFUTED:
        return (
            f"The labels refute the claim that {title}. Where the two models differ, the earlier "
            f"one is right on {found.losses:,} images, and this one on {found.wins:,}."
        )
    if not claim.images and not len(claim.rows):
        return f"No image is at hand to show that {title}."
    return f"It is not yet shown that {title}: the models differ on {len(claim.rows):,} images."
