"""The page on which a person tells two models apart, without being shown which said what."""

from collections.abc import Sequence

from cidatf.checks.disagreement import STOPPED, Disagreement
from cidatf.checks.paired import fewest_wins
from cidatf.data.sheets import SheetRow
from cidatf.model.lineage import short_hash
from cidatf.reports.pages import embedded
from cidatf.reports.review import EXAMPLE_SIDE, EXAMPLES, SIDE, sheet_page


def comparison_page(
    found: Disagreement, class_names: Sequence[str], rows: Sequence[SheetRow], margin: float = 0
) -> str:
    """The page's data holds both answers, so that it can count, but in no telling order."""
    names, pictures = sorted(class_names), found.images.pictures
    position = {name: index for index, name in enumerate(names)}
    # The page need only know which answers are the same model's.
    sides = sorted([found.before, found.after], key=lambda side: short_hash(side.tolist()))
    items = []
    for row in found.picks:
        given = [position.get(side[row], -1) for side in sides]
        choices = sorted({*given} - {-1})
        items.append({"image": embedded(pictures[row], SIDE), "choices": choices, "sides": given})
    agreed = (pictures[(found.before == name) & (found.after == name)] for name in names)
    examples = [
        [{"image": embedded(picture, EXAMPLE_SIDE), "labeled": False} for picture in own[:EXAMPLES]]
        for own in agreed
    ]
    parts = {"items": items, "classes": names, "examples": examples}
    title = "Which model is right? Label these images in order"
    if STOPPED in {*found.before, *found.after}:
        # Two counts decide, and the page keeps one.
        return sheet_page(title, "compare.csv", rows, **parts, isBlind=True)
    bar = found.census.of_disputes(margin)
    tables = [fewest_wins(len(rows), bar if side is found.before else -bar) for side in sides]
    return sheet_page(title, "compare.csv", rows, **parts, isBlind=True, fewestWins=tables)
