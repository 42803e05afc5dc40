"""The page on which a person tells two models apart, without being shown which said what."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from cidatf.checks.answers import AT_RANDOM, Answers
from cidatf.checks.claims import DEFECT, NEVER, Claim
from cidatf.checks.decision import Decision
from cidatf.checks.tally import STAKES, Tally
from cidatf.data.sheets import SheetRow
from cidatf.recipes import GATE
from cidatf.reports.pages import embedded
from cidatf.reports.review import EXAMPLE_SIDE, EXAMPLES, SIDE, sheet_page


def comparison_page(
    answers: Answers,
    decision: Decision,
    asked: Mapping[int, str],
    pictures: Mapping[str, Any],
    class_names: Sequence[str],
    order: Sequence[str | None],
    rows: Sequence[SheetRow],
) -> str:
    """`asked` has the rows of `answers` that the sheet's `rows` show, and what each is drawn as."""
    names, items, examples = [*class_names], [], []
    for row in asked:
        given = answers.before[row], answers.after[row]
        choices = [position for position, name in enumerate(names) if name in given]
        items.append({"image": embedded(pictures[answers.marks[row]], SIDE), "choices": choices})
    for name in names:
        agreed = answers.marks[(answers.before == name) & (answers.after == name)]
        shown = [pictures[mark] for mark in agreed if mark in pictures][:EXAMPLES]
        examples.append([{"image": embedded(p, EXAMPLE_SIDE), "labeled": False} for p in shown])
    gate = {
        "claims": [_testable(claim, found, asked) for claim, found in decision.tested],
        "table": decision.table(),
        **{"evidence": GATE.evidence, "stakes": STAKES, "mostAsked": GATE.most_asked},
        **{"defect": DEFECT, "never": NEVER},
    }
    parts = {"items": items, "examples": examples, "gate": gate}
    title = "Which model is right? Label these images in order"
    return sheet_page(title, "compare.csv", rows, names, order, **parts, isBlind=True)


def _testable(claim: Claim, found: Tally, asked: Mapping[int, str]) -> dict[str, Any]:
    """What claims.js needs to go on from this tally."""
    sides = dict(zip(claim.rows.tolist(), zip(claim.before, claim.after, strict=True), strict=True))
    rows = [
        dict(zip(("before", "after"), sides[row], strict=True))
        | {"at": place, "counts": draw in (AT_RANDOM, claim.draw)}
        for place, (row, draw) in enumerate(asked.items())
        if row in sides
    ]
    tally = dataclasses.asdict(found)
    return {"tally": tally, "rows": rows, "good": claim.good, "isExact": claim.is_exact}
