"""explain.html: each image beside its heat map."""

from pathlib import Path

from cidatf.data.domain import Domain
from cidatf.model.heat_maps import heat_maps
from cidatf.model.predictor import Predictor
from cidatf.reports.pages import embedded
from cidatf.reports.templating import render
from cidatf.results import REJECT, REVIEW, Predictions
from cidatf.storage.atomic import write_text
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_TITLE, _SIDE = "Why the model answers so", 224


def free_page(folder: Path) -> Path:
    page = folder / "explain.html"
    is_foreign = is_taken(page) and not bears(page, f"<title>{_TITLE}</title>")
    refuse_foreign([folder] * folder.is_file() + [page] * is_foreign, "explain")
    return page


def write_explanation(page: Path, model: Predictor, images: Domain, answers: Predictions) -> None:
    labels, maps = answers.labels, heat_maps(model, images.images)
    rows = [
        {
            "path": answers.paths[row],
            "label": labels[row] if len(model.class_names) > 1 else None,
            "confidence": answers.confidences[row],
            "is_unknown": answers.is_unknown[row],
            "decision": answers.decisions and answers.decisions[row],
            "image": embedded(picture, _SIDE),
            "heat": embedded(picture, _SIDE, heat) if heat.any() else None,
        }
        for row, (picture, heat) in enumerate(zip(images.images, maps, strict=True))
    ]
    rows.sort(key=lambda row: (row["decision"] != REJECT, row["decision"] != REVIEW))
    of_good_parts = model.classifier.architecture.knows_good_parts
    write_text(page, render("explain", title=_TITLE, rows=rows, of_good_parts=of_good_parts))
