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
from cidatf.checks.labeled import EARLIER, LABELS, LOST_CLASS, change, rules_out_loss
from cidatf.checks.paired import Paired
from cidatf.checks.verdict import OF_THE_PAST, Verdict, stated, worst
from cidatf.data.domain import Domain
from cidatf.errors import some
from cidatf.model.model import Model
from cidatf.model.profiles import UNNAMED_RUN, flat
from cidatf.recipes import STUDENT

_UNCHECKED = "No images were left to check the student on. Give more, or labels."
NO_JUNK = "The student has seen none of the junk that its teacher rejects. Add some to --images."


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
    teacher_rejects: bool = False


def judge_student(exam: Exam, rival: Incumbent) -> Verdict:
    """A `rival` with a margin is the teacher."""
    of_the_past = OF_THE_PAST if rival.model else (EARLIER,)
    verdict = compare(
        exam.student, rival, exam.evidence, "The student: ", (LABELS, LOST_CLASS, *of_the_past)
    )
    # The report's table of checks, and the notes on what they lacked, are the teacher's.
    verdict |= {"checks": {}, "notes": []}
    doubts = [*exam.doubts, *_by_agreement(exam, rival, verdict["vouched"])]
    earlier = Paired.pooled([paired(each, exam.student, rival) for each in exam.evidence.earlier])
    gaps = [] if rules_out_loss(earlier, rival.class_names, rival.margin) else [*exam.gaps]
    gaps += [NO_JUNK] * (exam.teacher_rejects and not len(exam.student.predictor.unknown.rejects))
    if not gaps and not doubts:
        return verdict
    return worst(stated("doubtful", *gaps, *doubts) | {"forgets": gaps}, verdict)


def agreement(teachers: np.ndarray, students: np.ndarray) -> Estimate:
    """By image or as the mean over the teacher's classes, whichever may be lower."""
    samples = Sample.plain(len(teachers)), Sample.by_class(teachers)
    return min((each.share(teachers == students) for each in samples), key=lambda each: each.low)


def _by_agreement(exam: Exam, rival: Incumbent, is_vouched: bool) -> list[str]:
    """Labels that vouch for it overrule the teacher, but only in the classes that they hold."""
    if rival.model and _same_weights(rival.model, exam.student):
        return []
    # What the teacher learnt with labels, it answers all the better.
    rival = dataclasses.replace(rival, marks=rival.marks[:0]) if rival.margin else rival
    if not (answers := paired(exam.evidence.images, exam.student, rival)):
        return [] if is_vouched else [_UNCHECKED]
    if not rival.margin:
        return [] if is_vouched else _decline(answers)
    if not is_vouched:
        return disagreement(answers.truth, answers.after, rival.margin)
    sets = exam.evidence.test, exam.evidence.left_out and exam.evidence.left_out[0]
    rows = ~np.isin(answers.truth, [n for each in sets if each for n in each.class_names()])
    return _lost_classes(answers.truth[rows], answers.after[rows], rival.margin)


def _same_weights(first: Model, second: Model) -> bool:
    ours, theirs = first.classifier.weights(), second.classifier.weights()
    return all(np.array_equal(array, theirs.get(name, ())) for name, array in ours.items())


def disagreement(teachers: np.ndarray, students: np.ndarray, margin: float) -> list[str]:
    """Why these answers do not show the student to be within the margin, if they do not."""
    found = agreement(teachers, students)
    reason = (
        f"The student agrees with its teacher on {found.value:.1%} of {len(teachers):,} "
        f"held-out images. So it may be up to {100 * (1 - found.low):.1f} points worse, and "
        f"--margin allows {100 * margin:g}. Give more --images, or label where the two differ."
    )
    return [reason] * (1 - found.low > margin) + _lost_classes(teachers, students, margin)


def _lost_classes(teachers: np.ndarray, students: np.ndarray, margin: float) -> list[str]:
    missed, counts = Counter(teachers[teachers != students]), Counter(teachers)
    most = max(STUDENT.lost_share, margin)
    # One image of three or four is no lost class.
    lost = [name for name, n in missed.most_common() if n > max(1, most * counts[name])]
    return [f"It misses many images of {some(lost)}. Give more --images of these."] * bool(lost)


def _decline(answers: Paired) -> list[str]:
    found = change(answers)
    assert found is not None
    is_level = found.value >= LABELS.doubtful and found.value - found.margin >= -STUDENT.clear_loss
    if is_level and not answers.lost_classes({}):
        return []
    before, after = (np.mean(given == answers.truth) for given in (answers.before, answers.after))
    return [
        f"The student agrees with its teacher on {after:.1%} of {len(answers):,} held-out images, "
        f"and the earlier student on {before:.1%}. That does not rule out a loss: give more images."
    ]


def scarce_classes(teacher: Model, labels: np.ndarray) -> list[str]:
    """Those of which these images, by their labels, hold too few to teach a student."""
    counts = Counter(labels)
    return [name for name in teacher.class_names if counts[name] < STUDENT.fewest_a_class]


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
