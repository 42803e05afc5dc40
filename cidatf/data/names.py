"""Class names and paths, which tools and people spell in more than one way."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from cidatf import limits
from cidatf.errors import InputError, some, warn

# The label of an image that belongs to no class.
JUNK = "(junk)"
# CVAT's folder for the images that nobody has labeled.
NO_LABEL = "no_label"
_LIKE_A_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\D{0,6}\d+",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"\d{1,2}[-. ]+[^\W\d]{3,4}\.?(-\d+)?|[^\W\d]{3,4}[- ]\d{2}"
    r"|\d{1,4}([-/.]\d{1,4}){2}( .*)?|4\d{4}"
)
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def class_name(text: str) -> str:
    """A name as it is compared: macOS stores accents in another form than people type."""
    return unicodedata.normalize("NFC", text.strip())


def on_disk(path: Path) -> Path:
    """The path, with each part in the Unicode form in which it exists, if there is one."""
    if str(path).isascii() or path.exists() or path == path.parent:
        return path
    folder = on_disk(path.parent)
    spellings = (folder / unicodedata.normalize(form, path.name) for form in ("NFC", "NFD"))
    return next((spelling for spelling in spellings if spelling.exists()), folder / path.name)


def check_spellings(names: Iterable[str]) -> None:
    """Refuses names that differ only by case or spacing: they are almost surely one class."""
    seen: dict[str, str] = {}
    for name in names:
        key = "".join(name.casefold().replace("_", " ").split())
        if seen.setdefault(key, name) != name:
            raise InputError(
                f"the classes {seen[key]!r} and {name!r} differ only by case or spacing: "
                "if they are one class, say so with --aliases=OTHER=NAME; if not, rename one"
            )


def _as_spreadsheets_write(name: str) -> str:
    if not _NUMBER.fullmatch(name):
        return name
    digits = re.sub(r"^\+?(-?)0*(?=\d)", r"\1", name)
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def restored_numbers(labels: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Maps labels that a spreadsheet or a data frame has respelled, as 7 or 7.0 for 007, back."""
    whole = {label: re.sub(r"^(-?\d+)\.0$", r"\1", label) for label in labels if label not in known}
    if not known:
        collide = any(plain != label and plain in labels for label, plain in whole.items())
        return whole if collide else {}
    originals: dict[str, list[str]] = {}
    for name in known:
        originals.setdefault(_as_spreadsheets_write(name), []).append(name)
    restored = {}
    for label, plain in whole.items():
        matches = [plain] if plain in known else originals.get(plain, [])
        if len(matches) > 1:
            raise InputError(
                f"the label {label!r} may be {some(matches)}: use --aliases to say which"
            )
        if matches or plain in labels:
            restored[label] = matches[0] if matches else plain
    if respelled := [f"{a!r} as {b!r}" for a, b in restored.items() if b in known]:
        warn(f"reading the label {', '.join(respelled[:8])}")
    return restored


def respelled(
    labels: Iterable[str], renames: Mapping[str, str], known: Collection[str]
) -> list[str]:
    """As the model spells them: by --aliases, and with numbers as they were."""
    renames = {class_name(other): class_name(name) for other, name in renames.items()}
    names = [renames.get(name, name) for name in labels]
    limits.require_within("it", len(set(names)), limits.MOST_CLASSES, "classes")
    _refuse_mangled(set(names) - {*known, *renames.values()}, known)
    restored = restored_numbers(set(names), set(known))
    return [restored.get(name, name) for name in names]


def _refuse_mangled(labels: set[str], known: Collection[str]) -> None:
    """A spreadsheet changes names as it opens a file, and each would become a class."""
    prone = [name for name in known if _LIKE_A_DATE.fullmatch(name)]
    if prone and (dates := sorted(filter(_DATE.fullmatch, labels))):
        raise InputError(
            f"a spreadsheet seems to have saved the classes {some(prone)} as the dates "
            f"{some(dates)}. Import the column as text, or map them back with --aliases=DATE=CLASS"
        )
    for label in sorted(label for label in labels if not label.isascii()):
        with contextlib.suppress(UnicodeError):
            meant = label.encode("cp1252").decode()
            raise InputError(
                f"the label {label!r} is {meant!r}, which a spreadsheet has opened in the wrong "
                "encoding. Import the sheet anew as UTF-8, or map it back with --aliases"
            )


def lookalikes(name: str, known: Iterable[str]) -> list[str]:
    """The known names that are one slip of the finger away. Other numbers are no slip."""

    def variants(word: str) -> set[str]:
        return {word.casefold()[:cut] + word.casefold()[cut + 1 :] for cut in range(len(word) + 1)}

    def letters(word: str) -> str:
        return re.sub(r"\d", "", word)

    own = variants(name) if len(name) > 2 else set()
    return [k for k in known if letters(k) != letters(name) and len(k) > 2 and own & variants(k)]
