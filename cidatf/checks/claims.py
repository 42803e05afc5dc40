"""What must be true of a candidate. It can be worse than its rival only where the two differ."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cidatf.checks.answers import AT_RANDOM, Answers
from cidatf.checks.tally import Tally, most_count, most_share
from cidatf.data.names import JUNK
from cidatf.recipes import GATE

# What a claim is about. Labels alone can show a GAIN.
NEW, EARLIER, DECISIONS, GAIN = "new domain", "earlier domains", "decisions", "gain"
MEMORY = "the replay memory of earlier domains"
# No class has these names, since a name is printable.
DEFECT, NEVER = "\ndefect", "\nnever"


@dataclasses.dataclass(frozen=True)
class Terms:
    """What is asked of a candidate.

    Attributes:
        margin: For a student against a large model: the share of accuracy that it may lose.
        class_names: Such a student must be seen to keep each of them.
        known: The rival's classes.
        good, recall: The class that both models pass, and the recall that the candidate promises.
        must_gain: Whether it is not enough that it changes little.
        was_withdrawn: Whether it was rolled back, or goes on from a model that was.
    """

    margin: float = 0
    class_names: Sequence[str] = ()
    known: Sequence[str] = ()
    good: str | None = None
    recall: float | None = None
    must_gain: bool = False
    was_withdrawn: bool = False


@dataclasses.dataclass(frozen=True)
class Claim:
    """That the candidate loses no more than an `allowance` of some `images`.

    Attributes:
        rows: Those on which the two differ.
        before, after: For each of them, the label under which only that model is right.
        slack, must_gain, is_presumed: As a `Tally` has them.
        good: If it is given, the label of every other class counts as `DEFECT`.
        is_exact: Whether the images are a sample, in which a win makes up for no loss.
        domain: The one that it is about, if it is about all images of one.
    """

    title: str
    subject: str
    images: int
    rows: np.ndarray
    before: np.ndarray
    after: np.ndarray
    allowance: int
    slack: float
    must_gain: bool = False
    is_presumed: bool = False
    good: str | None = None
    is_exact: bool = False
    domain: str | None = None

    @property
    def draw(self) -> str:
        """What its rows on a sheet are drawn as. Those of a whole domain serve every claim."""
        return self.title if self.domain is None else AT_RANDOM


def tally(claim: Claim, answers: Answers) -> Tally:
    own = answers.take(claim.rows)
    truth = own.labels
    if claim.good:
        truth = np.where(np.isin(truth, ["", JUNK, claim.good]), truth, DEFECT)
    wins, losses = (own.is_labeled & (truth == side) for side in (claim.after, claim.before))
    counts = np.isin(own.drawn, [AT_RANDOM, claim.draw])
    # Labels that were picked, such as those of a new class alone, can only speak against it.
    if _are_fair(answers, claim) or losses[own.is_given].sum() > wins[own.is_given].sum():
        counts |= own.is_given
    makes_up = wins & (own.is_sampled | ~own.is_new) & (not claim.is_exact)
    return Tally(
        at_stake=int(np.sum(losses | (~own.is_labeled & (claim.before != NEVER))) - makes_up.sum()),
        allowance=claim.allowance,
        slack=claim.slack,
        wins=int(np.sum(counts & wins)),
        losses=int(np.sum(counts & losses)),
        ties=int(np.sum(counts & own.is_labeled & ~wins & ~losses)),
        skipped=int(np.sum(counts & own.is_skipped & ~own.is_labeled)),
        unlabeled=int(own.is_askable.sum()),
        must_gain=claim.must_gain,
        can_win=bool(np.any(claim.after != NEVER)),
        is_presumed=claim.is_presumed,
    )


def _are_fair(answers: Answers, claim: Claim) -> bool:
    """Whether each model gives the labeled images about the answers that it gives the others."""
    rows = np.isin(answers.domains, answers.domains[claim.rows])
    given, sampled = (rows & each for each in (answers.is_given, answers.is_sampled))
    if not sampled.any() or not given.any():
        return True

    def overlap(side: np.ndarray) -> float:
        ours, theirs = Counter(side[given]), Counter(side[sampled])
        return sum(min(ours[name] / given.sum(), theirs[name] / sampled.sum()) for name in ours)

    return min(overlap(answers.before), overlap(answers.after)) >= GATE.least_overlap


def claims_of(answers: Answers, terms: Terms) -> list[Claim]:
    """No label on a sheet changes them, so a page can test the same ones."""
    claims = [*_of_new_domains(answers, terms)]
    for name in dict.fromkeys(answers.domains[~answers.is_new]):
        tolerance = GATE.memory_tolerance if name == MEMORY else max(GATE.tolerance, terms.margin)
        rows = ~answers.is_new & (answers.domains == name)
        title = f"It loses at most {100 * tolerance:g} points on {_named(name)}"
        claim = _of_errors(title, EARLIER, answers, rows, tolerance, name)
        # No exam is finer than one image, and no label could settle the loss of a single one.
        claims.append(dataclasses.replace(claim, allowance=max(claim.allowance, 1)))
    return [*claims, *_of_classes(answers, terms), *_of_decisions(answers, terms)]


def _named(domain: str) -> str:
    return domain if domain == MEMORY else repr(domain) if domain else "the new domain"


def _of_errors(
    title: str, subject: str, answers: Answers, rows: np.ndarray, tolerance: float, domain: str
) -> Claim:
    differ = np.flatnonzero(rows & (answers.before != answers.after))
    images, before, after = int(rows.sum()), answers.before[differ], answers.after[differ]
    allowance = int(tolerance * images + 0.5) if images else -1
    slack = _slack(tolerance * images, len(differ))
    return Claim(title, subject, images, differ, before, after, allowance, slack, domain=domain)


def _slack(allowance: float, rows: float) -> float:
    return min(allowance / max(rows, 1), GATE.most_slack)


def within_margin(title: str, answers: Answers, rows: np.ndarray, margin: float) -> Claim:
    """For a smaller copy of a model, on all images that these are a sample of."""
    claim = _of_errors(title, NEW, answers, rows, margin, "")
    return dataclasses.replace(
        claim,
        allowance=most_count(margin, claim.images),
        slack=min(margin / most_share(len(claim.rows), claim.images), GATE.most_slack),
        is_exact=True,
    )


def _of_new_domains(answers: Answers, terms: Terms) -> Iterator[Claim]:
    def better(title: str, rows: np.ndarray, name: str, must_gain: bool) -> Claim:
        claim = _of_errors(title, GAIN if must_gain else NEW, answers, rows, GATE.tolerance, name)
        allowance = -1 if must_gain else claim.allowance
        return dataclasses.replace(claim, allowance=allowance, must_gain=True)

    if terms.was_withdrawn:
        title = "It is better, by labels that were given after the rollback"
        yield better(title, answers.is_new & ~answers.is_spent, "", True)
    if terms.margin and not terms.must_gain:
        title = f"It is at most {100 * terms.margin:g} points worse than the large model"
        yield within_margin(title, answers, answers.is_new, terms.margin)
        return
    for name in dict.fromkeys(answers.domains[answers.is_new]) or [""]:
        title = f"It is better on {_named(name)}{'' if terms.must_gain else ', or changes little'}"
        rows = answers.is_new & (answers.domains == name)
        yield better(title, rows, name, terms.must_gain)
        is_known = np.isin(answers.labels, terms.known)
        is_needed = is_known[rows].any() or terms.must_gain
        if (
            terms.known
            and is_needed
            and not (answers.is_sampled[rows].any() or is_known[rows].all())
        ):
            # Nothing shows how common the new classes are, so their labels must hide no loss.
            title = f"It loses at most {100 * GATE.tolerance:g} points on the classes that it knew"
            claim = _of_errors(title, NEW, answers, rows & is_known, GATE.tolerance, name)
            yield dataclasses.replace(claim, domain=None)


def _of_classes(answers: Answers, terms: Terms) -> list[Claim]:
    """Only for the classes that could lose half, by the number of answers that change."""
    claims, before, after = [], answers.before, answers.after
    # An answer that the two share is taken to be right, unless its image came with another label.
    is_kept = np.where(answers.is_given, answers.labels, before) == after
    for subject, rows in ((NEW, answers.is_new), (EARLIER, ~answers.is_new)):
        for name in sorted({*before[rows & (before != after)]} - {""}):
            changed = np.flatnonzero(rows & (before == name) & (after != name))
            allowance = max(int(np.sum(rows & is_kept & (after == name))), GATE.fewest_lost)
            if len(changed) > allowance:
                title = f"{name!r} keeps half of its right answers in the {subject}"
                sides = before[changed], np.full(len(changed), NEVER, object)
                slack = max(_slack(allowance, len(changed)), GATE.least_class_slack)
                images = int(np.sum(rows & (before == name)))
                claims.append(Claim(title, subject, images, changed, *sides, allowance, slack))
    none = np.zeros(0, int)
    for name in terms.class_names if terms.margin else ():
        if name not in after[is_kept]:
            own = np.flatnonzero((after == name) & (before != name))
            sides = np.full(len(own), NEVER, object), after[own]
            claims.append(Claim(f"It knows {name!r}", NEW, len(own), own, *sides, -1, 0))
    title = "No class loses half of its right answers"
    return claims or [Claim(title, NEW, len(answers), none, none, none, 0, 0)]


def _of_decisions(answers: Answers, terms: Terms) -> Iterator[Claim]:
    if (good := terms.good) is None:
        return
    before, after = answers.stopped_before, answers.stopped_after
    # Until a label tells, a part is of the kind that both models take it for.
    is_good = np.where(answers.is_given, answers.labels == good, ~before & ~after)
    is_defect = np.where(answers.is_given, ~np.isin(answers.labels, [good, JUNK]), before & after)
    is_open = ~answers.is_given & (before != after)

    def claim(title: str, is_kind: np.ndarray, label: str, tolerance: float) -> Claim:
        is_fair = ~answers.stands_in & ~answers.sets_point
        rows = np.flatnonzero(is_fair & (is_kind | is_open) & (before != after))
        sides = (np.where(s[rows] == (label == DEFECT), label, NEVER) for s in (before, after))
        first, second = (side.astype(object) for side in sides)
        images = int(np.sum(is_fair & is_kind))
        allowed = int(tolerance * images + 0.5), _slack(tolerance * images, len(rows))
        return Claim(title, DECISIONS, images, rows, first, second, *allowed, good=good)

    tolerance = max(GATE.tolerance, terms.margin)
    yield claim("It stops no more good parts", is_good, good, tolerance)
    if terms.recall is None:
        yield claim("It lets no more defects pass", is_defect, DEFECT, tolerance)
    else:
        # Its threshold was set to keep the promise.
        title = f"It stops {100 * terms.recall:g}% of the defects"
        promised = claim(title, is_defect, DEFECT, 1 - terms.recall)
        yield dataclasses.replace(promised, is_presumed=True)
