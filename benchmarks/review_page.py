"""How quick the review page is in Chromium, with 1,000 photos to label and 300 classes.

python -m benchmarks.review_page --data_dir=data

The classes and the guesses are made up, since only their number matters here.
"""

import time
from collections.abc import Callable

import numpy as np

from benchmarks import harness
from benchmarks.browser import Browser
from cidatf.data.lists import checksum
from cidatf.data.readers import read
from cidatf.data.sheets import SheetRow
from cidatf.reports.review import Questions, review_page

_PICKS, _CLASSES, _KEYS = 1000, 300, 200


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    options, rng = harness.arguments(__doc__, ()), np.random.default_rng(0)
    photos = read("images", "office31/amazon", labeled=False, data_dir=options.data_dir)
    names = [f"class {number}" for number in range(_CLASSES)]
    picks, never = np.arange(_PICKS), np.zeros(_PICKS, bool)
    scores = rng.random((len(photos), _CLASSES))
    questions = Questions(photos, names, picks, scores, never, never, picks[:0], [None] * _PICKS)
    named = zip(photos.images[picks], questions.guesses, strict=True)
    rows = [SheetRow(str(path), "", guess, None, checksum(path)) for path, guess in named]
    folder = options.output_dir.resolve() / "review_page"
    folder.mkdir(parents=True, exist_ok=True)
    (page := folder / "review.html").write_text(review_page(questions, rows), encoding="utf-8")
    browser = Browser(folder / "profile")
    opening = _seconds(lambda: browser.open(page))
    # Asking for a size makes Chromium lay the page out, as it must for a person.
    key = sum(
        _seconds(lambda: browser.press("Enter"))
        + _seconds(lambda: browser.value("document.body.offsetHeight"))
        for _ in range(_KEYS)
    )
    reloading = _seconds(browser.reload)
    browser.close()
    harness.print_header("size, MB", "opening, s", "a key, ms", "a reload, s")
    figures = page.stat().st_size / 1e6, opening, 1000 * key / _KEYS, reloading
    harness.print_row(*(f"{figure:.1f}" for figure in figures))


if __name__ == "__main__":
    main()
