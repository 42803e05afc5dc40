"""A run's report.html."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix

from cidatf.checks.estimates import wilson
from cidatf.checks.label_free import LABEL_FREE
from cidatf.checks.scores import predicted_names
from cidatf.data.domain import Domain
from cidatf.data.photos import distinct, is_among
from cidatf.features.forward import apply
from cidatf.learn.labeling.evidence import ABSTAINS, PseudoLabels
from cidatf.learn.labeling.graph import embed
from cidatf.model.classifier import Classifier
from cidatf.model.predictor import Predictor
from cidatf.reports.pages import grid_chart, line_chart, thumbnails
from cidatf.reports.shares import share_text
from cidatf.reports.templating import render

_THUMBNAILS = 6
_MAPPED = 500
_CHANGED_PAIRS = 12
_NOT_SERVED = (
    " The figures before the run are its parent's. The verdict compares it with another model, "
    "which is the one in service."
)


@dataclasses.dataclass(frozen=True)
class Subject:
    """What a report is about. `shown` holds the newest domain's inputs, and `test` labeled ones."""

    before: Classifier | None
    after: Classifier
    shown: Domain
    test: Domain | None
    pseudo_labeled: tuple[np.ndarray, PseudoLabels] | None = None


def report(
    title: str, metrics: Mapping[str, Any], subject: Subject, model: Predictor, explains: bool
) -> str:
    before, after, shown, test = subject.before, subject.after, subject.shown, subject.test
    unknown, explainer = model.judge(shown.images)[1], model if explains else None
    is_junk, oddest = _is_junk(subject, unknown > model.unknown.threshold), np.argsort(-unknown)
    junk, shown = shown.take(oddest[is_junk[oddest]]), shown.take(~is_junk)
    probabilities = after.probabilities(shown.images)
    labels = probabilities.argmax(axis=1)
    classes = []
    for label, name in enumerate(after.class_names):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(-probabilities[rows, label], kind="stable")]
        classes.append(
            {
                "name": name,
                "is_new": name in metrics.get("new_classes", ()),
                "is_absent": name in metrics.get("absent_classes", ()),
                "count": len(rows),
                "surest": thumbnails(shown, rows[:_THUMBNAILS], explainer=explainer),
                "least_sure": thumbnails(
                    shown, rows[_THUMBNAILS:][-_THUMBNAILS:], explainer=explainer
                ),
            }
        )
    sample = np.random.default_rng(0).permutation(len(shown))[:_MAPPED]
    moments = {"Before": before, "After": after} if before else {"The source": after}
    verdict = metrics["verdict"]
    asked = {*verdict["checks"], *verdict["not_measured"]}
    return render(
        "report",
        title=title,
        verdict=verdict,
        service=metrics["service"],
        accuracy=_accuracy(metrics, subject),
        next=metrics["next"],
        warnings=metrics["warnings"],
        junk={
            "count": len(junk),
            "images": thumbnails(junk, np.arange(len(junk))[: 2 * _THUMBNAILS]),
        },
        checks=[check for check in LABEL_FREE if check.name in asked],
        changes=_changes(before, after, shown, labels) if before else None,
        origin=shown.origin,
        classes=classes,
        maps={m: _map(c, shown.images[sample], labels[sample]) for m, c in moments.items()},
        grids=([_confusion(after, test)] if test else []) + _heat_maps(metrics),
        precision=test and _precision(subject, test),
        losses=[_losses(stage, history) for stage, history in metrics["losses"].items()],
    )


def _is_junk(subject: Subject, is_flagged: np.ndarray) -> np.ndarray:
    """Of the images shown: those that the model flags, or that its training left out."""
    is_junk = is_flagged.copy()
    if subject.pseudo_labeled:
        judged, pseudo = subject.pseudo_labeled
        is_junk |= is_among(subject.shown.images, judged[pseudo.labels == ABSTAINS])
    return is_junk & ~is_junk.all()


def _accuracy(metrics: Mapping[str, Any], subject: Subject) -> str:
    if (test := subject.test) and len(subject.after.class_names) > 1:
        moments = {"before": subject.before, "after": subject.after}
        shares = {
            m: np.mean(predicted_names(c, test.images) == test.labels)
            for m, c in moments.items()
            if c
        }
        told = ", and ".join(
            f"{share:.1%} {m * (len(shares) > 1)}".strip() for m, share in shares.items()
        )
        return f"{told}, on {len(test):,} test images.{_NOT_SERVED * metrics['is_distant']}"
    if not subject.before and (source := metrics.get("source", {})).get("held_out_images"):
        return (
            f"{source['held_out_accuracy']:.1%} on {source['held_out_images']:,} held-out images."
        )
    if (agreement := metrics.get("found", {}).get("agreement")) is not None:
        return f"Not known. It agrees with your classifier on {agreement:.1%} of held-out images."
    return "Not known: the run had no labeled images to test on."


def _changes(
    before: Classifier, after: Classifier, shown: Domain, labels: np.ndarray
) -> dict[str, Any]:
    """The largest groups of images whose class changed. The parent was surest of the first."""
    probabilities = before.probabilities(shown.images)
    earlier = probabilities.argmax(axis=1)
    rows = np.flatnonzero(earlier != labels)
    rows = rows[np.argsort(-probabilities[rows].max(axis=1), kind="stable")]
    groups = []
    for (old, new), count in Counter(zip(earlier[rows], labels[rows], strict=True)).most_common(
        _CHANGED_PAIRS
    ):
        members = rows[(earlier[rows] == old) & (labels[rows] == new)]
        images = thumbnails(shown, members[:: -(-count // (2 * _THUMBNAILS))])
        groups.append((before.class_names[old], after.class_names[new], count, images))
    return {"count": len(rows), "groups": groups}


def _map(classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> list[tuple[Any, ...]]:
    points = embed(apply(classifier.encoder, images))
    # t-SNE needs neighbours that differ.
    if len(np.unique(points, axis=0)) > 10:
        perplexity = min(20, len(points) / 4)
        points = TSNE(perplexity=perplexity, max_iter=350, random_state=0).fit_transform(points)
    places = (points[:, :2] - points[:, :2].min(axis=0)) / (np.ptp(points[:, :2], axis=0) + 1e-9)
    return list(zip(*places.T.tolist(), labels.tolist(), strict=True))


def _losses(stage: str, history: list[dict[str, float]]) -> dict[str, Any]:
    series = {name: [epoch[name] for epoch in history] for name in history[0]}
    series.pop("negatives_accepted", None)
    return line_chart(stage, series, "epoch 1" * (len(history) > 1), f"epoch {len(history)}")


def _confusion(classifier: Classifier, test: Domain) -> dict[str, Any]:
    names = classifier.class_names
    given = classifier.labels(test.images)
    counts = confusion_matrix(test.positions(names), given, labels=range(len(names)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    share = wilson(counts.trace() / len(test), len(test))
    accuracy = f"{share_text(share.value, share.interval)} of {len(test):,} right"
    title = f"True class (rows) and class given: {accuracy}"
    return grid_chart(title, names, counts, shares)


def _heat_maps(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    charts = []
    for role in ("generalist", "specialist"):
        if scores := metrics.get("test", {}).get(role):
            matrix = np.array(scores["matrix"], float)
            title = f"The {role}'s accuracy on each domain (columns) after each step (rows)"
            names = [f"D{index}" for index in range(len(matrix))]
            charts.append(grid_chart(title, names, 100 * matrix, matrix**2))
    return charts


def _precision(subject: Subject, test: Domain) -> dict[str, Any]:
    """The supplement's Figure 1: precision among the most confident 5%, 10%, ... of the images."""
    before, after = subject.before, subject.after
    truth = test.positions(after.class_names)
    judged = {}
    if subject.pseudo_labeled:
        images, pseudo = subject.pseudo_labeled
        # Pseudo-labels can be scored only where the test images are among the target's.
        places = distinct(np.concatenate([images, test.images]))[1]
        _, own, tested = np.intersect1d(
            places[: len(images)], places[len(images) :], return_indices=True
        )
        if len(own):
            judged["pseudo-labels"] = pseudo.confidence[own], pseudo.labels[own] == truth[tested]
    for name, classifier in (("this model", after), ("its parent", before)):
        if classifier:
            probabilities = classifier.probabilities(test.images)
            judged[name] = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    series = {}
    for name, (confidence, right) in judged.items():
        ranked = right[np.argsort(-confidence, kind="stable")]
        series[name] = [ranked[: -(-len(ranked) * step // 20)].mean() for step in range(1, 21)]
    return line_chart("Precision by confidence", series, "surest 5%", "all")
