"""`review --audit`: a random sample to measure accuracy on, of a folder or of the stored exams."""

import numpy as np

from cidatf.checks.exams import shared_out
from cidatf.commands.domains import Examined
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import open_to_look
from cidatf.commands.predict import classify
from cidatf.config.using import ReviewConfig
from cidatf.data.domain import Domain
from cidatf.data.sheets import Stratum
from cidatf.errors import InputError, some
from cidatf.examples.recall import all_images
from cidatf.learn.labeling import picks
from cidatf.learn.training.stages import Session
from cidatf.model.folder import ModelFolder
from cidatf.model.predictor import Predictor
from cidatf.recipes import REVIEW
from cidatf.reports.review import Questions


def audit_of_exams(
    config: ReviewConfig, model: ModelFolder, keeper: Keeper, session: Session
) -> Questions:
    """Its picks go to the domains whose accuracy is least known."""
    if not (keeper.has_store and keeper.store):
        raise InputError("--images is required, since the model has no example store to draw from")
    examined, rng = Examined.of(keeper, model), session.rng("audit")
    if config.domain and config.domain not in examined.exams:
        known = some(examined.exams, 50)
        raise InputError(f"--domain: {config.domain!r} has no exam; those that have are {known}")
    free = {n: i for n, i in examined.unlabeled.items() if i and config.domain in (None, n)}
    if not free:
        raise InputError("all exam images have their labels; give new images as --images")
    counts = shared_out(config.budget or REVIEW.audited, [examined.exams[name] for name in free])
    strata, shares = dict[str, Stratum](), []
    for group, ((name, pool), count) in enumerate(zip(free.items(), counts, strict=True), start=1):
        stratum = Stratum(group, len(pool), int(count), is_exam=True)
        strata |= dict.fromkeys(rng.permutation(pool)[:count].tolist(), stratum)
        shares += [f"{count} from {name!r}"] if count else []
    session.monitor.say(f"The audit draws {', '.join(shares)}.")
    with keeper.store.read_only() as contents:
        stored = all_images(contents, [image for pool in free.values() for image in pool])
    images, answers = classify(model.served_predictor(), stored, config)
    rows = rng.permutation(np.flatnonzero(np.isin(images.ids, [*strata])))
    drawn = [strata[image] for image in images.ids[rows]]
    return _asked(images, [*answers.class_names], rows, answers.probabilities, drawn)


def _asked(
    images: Domain, names: list[str], rows: np.ndarray, scores: np.ndarray, strata: list[Stratum]
) -> Questions:
    never = np.zeros(len(rows), bool)
    return Questions(images, names, rows, scores, never, never, rows[:0], strata, len(names) > 1)


def audit_of_images(
    config: ReviewConfig, model: Predictor, listed: Domain, session: Session
) -> Questions:
    """A random sample, from groups that make its estimates more precise."""
    rng, names = session.rng("audit"), list(model.class_names)
    other = config.against and open_to_look(config.against, config.pixel_range, "against").folder
    sample = listed.take(np.sort(rng.permutation(len(listed))[: REVIEW.most_images]))
    images, answers = classify(model, sample, config)
    scores, count = answers.probabilities, min(config.budget or REVIEW.audited, len(images))
    if other:
        _, theirs = classify(other.served_predictor(), images, config)
        differs = np.array(answers.labels) != np.array(theirs.labels)
        rows, groups = picks.audit_of_disagreement(differs, count, rng)
        session.monitor.say(f"The two models differ on {differs.mean():.1%} of the images.")
        names = list(dict.fromkeys([*names, *theirs.class_names]))
        scores = np.zeros((len(images), len(names)))
        # A person tends to accept the guess, so each model gives it half of the time.
        leads = rng.random(len(images)) < 0.5
        for each, is_first in ((answers, leads), (theirs, ~leads)):
            columns = [names.index(name) for name in each.class_names]
            is_best = each.probabilities == each.confidences[:, None]
            scores[:, columns] += each.probabilities + is_best * (3 + 3 * is_first[:, None])
    else:
        sureness = answers.confidences if len(names) > 1 else -answers.unknown
        rows, groups = picks.audit_by_confidence(sureness, count, rng)
    sizes = np.round(np.bincount(groups) * len(listed) / len(sample)).astype(int)
    drawn = np.bincount(groups[rows])
    strata = [Stratum(int(g) + 1, int(sizes[g]), int(drawn[g])) for g in groups[rows]]
    return _asked(images, names, rows, scores, strata)
