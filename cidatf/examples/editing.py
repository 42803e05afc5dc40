"""Takes things out of a store. Each function returns what it did, in a line for the user."""

import json
from collections.abc import Collection
from pathlib import Path

from cidatf.errors import InputError, some
from cidatf.examples.keeping import whereabouts
from cidatf.examples.labels import edits_of, renamed
from cidatf.examples.store import AUDIT, CONTEST, SOURCE, TEST, Contents
from cidatf.model.lineage import Lineage


def retire_domain(contents: Contents, name: str, flag: str = "retire_domain") -> str:
    if name not in (known := contents.domains()):
        raise InputError(f"--{flag}: there is no domain {name!r}; there are {some(known, 50)}")
    contents.rows("UPDATE domains SET retired = 1 WHERE name = ?", name)
    return f"Retired  the domain {name!r}: later runs neither rehearse it nor check it."


def delete_domain(contents: Contents, name: str) -> str:
    retire_domain(contents, name, "delete_domain")
    images = [image for image, row in contents.images().items() if row["domain"] == name]
    contents.delete_images(images)
    return f"Deleted  {len(images):,} images of the domain {name!r}."


def delete_class(contents: Contents, name: str, lineage: Lineage, guessed: Collection[str]) -> str:
    """`name` may be one that the class had. `guessed` are images that the model takes for it."""
    today, rows = edits_of(lineage), contents.labels()
    names = {row["image"]: (row["label"], json.loads(row["edits"])) for row in rows[::-1]}
    images = {image for image in guessed if image not in names}
    for image, (label, then) in names.items():
        # By the last name that it had, if it is retired or split.
        since = (renamed(label, then, today[:count]) for count in range(len(today), -1, -1))
        if next(each for each in since if each) == name:
            images.add(image)
    if not images:
        raise InputError(f"--delete_class: the example store holds no image of {name!r}")
    contents.delete_images(images)
    return f"Deleted  {len(images):,} images of the class {name!r}."


def withdraw(contents: Contents, file: Path) -> str:
    """With every copy of its labels: an earlier save of the sheet, or a later round's."""
    path, checksum = whereabouts(file, contents.path)
    rows = [row for row in contents.labels() if row["kind"] != SOURCE]
    own = [row for row in rows if checksum and row["checksum"] == checksum]
    # One name may have served many sheets, so it counts only where the content does not tell.
    named = [row for row in rows if row["path"] == path]
    own = own or [row for row in named if row["checksum"] == named[0]["checksum"]]
    if not own:
        raise InputError(f"--withdraw: the example store holds no labels from {str(file)!r}")
    given = {(row["image"], row["label"]) for row in own}
    for row in (row for row in rows if (row["image"], row["label"]) in given):
        contents.rows(
            "DELETE FROM labels WHERE batch = ? AND image = ?", row["batch"], row["image"]
        )
    # What came as a test or an audit leaves the exam, and so may teach one day.
    left = {row["image"] for row in contents.labels()}
    judged = {row["image"] for row in own if row["kind"] in (TEST, AUDIT, CONTEST)}
    contents.delete_images(judged - left)
    contents.trim()
    return f"Withdrew {len(given):,} labels of {str(file)!r}. They teach no later run."
