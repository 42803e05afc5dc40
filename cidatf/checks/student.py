"""May a student answer in place of its teacher, or of an earlier student?

It can be worse than its teacher only where the two differ. So their agreement on images that it
never saw bounds its loss, and needs no labels.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cidatf.checks.compare import Evidence, Incumbent, compare, paired
from cidatf.checks.estimates import Estimate, Sample
from cidatf.checks.labeled import EARLIER, LABELS, LOST_CLASS, rules_out_loss
from cidatf.checks.paired import Paired
from cidatf.checks.verdict import OF_THE_PAST, Verdict, stated, worst
from cidatf.data.domain import Domain
from cidatf.data.names import JUNK
from cidatf.errors import some
from cidatf.model.model import Model
from cidatf.model.profiles import UNNAMED_RUN, flat
from cidatf.recipes import STUDENT


@dataclasses.dataclass(frozen=True)
class Exam:
    """A student, and what it is judged on.

    Attributes:
        evidence: Its `images` are the held-out ones, labeled with the teacher's answers.
        gaps: What the teacher knows, and the student was shown no images of.
        doubts: What it was shown too little of, and no earlier model knew.
    """

    student: Model
    teacher: Incumbent
    evidence: Evidence
    gaps: Sequence[str] = ()
    doubts: Sequence[str] = ()
    earlier_student: Model | None = None


def judge_student(exam: Exam, rival: Incumbent) -> Verdict:
    """A `rival` with a margin is the teacher."""
    of_the_past = OF_THE_PAST if rival.model else (EARLIER,)
    verdict = compare(
        exam.student, rival, exam.evidence, "The student: ", (LABELS, LOST_CLASS, *of_the_past)
    )
    # The report's table of checks, and the notes on what they lacked, are the teacher's.
    verdict |= {"checks": {}, "notes": []}
    doubts = [*exam.doubts]
    if not verdict["vouched"]:
        answers = paired(exam.evidence.images, exam.student, rival)
        doubts += _disagreement(answers, rival.margin) if rival.margin else _decline(answers)
    earlier = Paired.pooled([paired(each, exam.student, rival) for each in exam.evidence.earlier])
    gaps = [] if rules_out_loss(earlier, rival.class_names, rival.margin) else [*exam.gaps]
    if not gaps and not doubts:
        return verdict
    return worst(stated("doubtful", *gaps, *doubts) | {"forgets": gaps}, verdict)


def agreement(teachers: np.ndarray, students: np.ndarray) -> Estimate:
    """By image or as the mean over the teacher's classes, whichever may be lower."""
    samples = Sample.plain(len(teachers)), Sample.by_class(teachers)
    return min((each.share(teachers == students) for each in samples), key=lambda each: each.low)


_UNCHECKED = "No images were left to check the student on. Give more, or labels."


def _disagreement(answers: Paired | None, margin: float) -> list[str]:
    if not answers:
        return [_UNCHECKED]
    found, reasons = agreement(answers.truth, answers.after), []
    if 1 - found.low > margin:
        reasons.append(
            f"The student agrees with its teacher on {found.value:.1%} of {len(answers):,} "
            f"held-out images. So it may be up to {100 * (1 - found.low):.1f} points worse, and "
            f"--margin allows {100 * margin:g}. Give more --images, or label where the two differ."
        )
    missed, counts = Counter(answers.truth[answers.truth != answers.after]), Counter(answers.truth)
    most = max(STUDENT.lost_share, margin)
    # One image of three or four is no lost class.
    if lost := [name for name, n in missed.most_common() if n > max(1, most * counts[name])]:
        reasons.append(f"It misses many images of {some(lost)}. Give more --images of these.")
    return reasons


def _decline(answers: Paired | None) -> list[str]:
    if not answers:
        return [_UNCHECKED]
    if answers.gains.mean() >= LABELS.doubtful and not answers.lost_classes({}):
        return []
    before, after = (np.mean(given == answers.truth) for given in (answers.before, answers.after))
    return [
        f"The student agrees with its teacher on {after:.1%} of {len(answers):,} held-out images, "
        f"and the earlier student on {before:.1%}. It loses on {some(answers.net_losses(), 3)}."
    ]


def scarce_classes(teacher: Model, labels: np.ndarray) -> list[str]:
    """Those of which these images, by their labels, hold too few to teach a student."""
    counts = Counter(labels)
    scarce = [name for name in teacher.class_names if counts[name] < STUDENT.fewest_a_class]
    return scarce + [JUNK] * (len(teacher.predictor.unknown.rejects) > 0 and not counts[JUNK])


def unseen_domains(teacher: Model, images: Sequence[Domain]) -> list[str]:
    """Names those of the teacher's of which these prepared images hold too few."""
    profiles, unseen = teacher.memory.profiles, []
    points = [flat(teacher.classifier.embed(each.images)) for each in images]
    for number, profile in enumerate(profiles):
        # Other domains reach into the rim of a domain, so only its inner half counts.
        inner = sum(np.sum(profile.distances_of(p) <= np.median(profile.distances)) for p in points)
        needed = STUDENT.fewest_a_class * np.count_nonzero(profile.counts)
        if 2 * inner < min(needed, profile.counts.sum() / 2):
            run = "" if profile.run == UNNAMED_RUN else f", from the run {profile.run!r}"
            unseen.append(f"domain {number + 1} of {len(profiles)}{run}")
    return unseen
