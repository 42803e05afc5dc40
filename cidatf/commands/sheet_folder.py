"""A sheet and its page. Once a person has written in its sheet, the sheet is theirs."""

from pathlib import Path

import numpy as np

from cidatf.data.files import picture_of, pixels_of
from cidatf.data.lists import checksum
from cidatf.data.photos import digest
from cidatf.data.ranges import PixelRange
from cidatf.data.sheets import PAGE, Checked, Disputed, SheetRow, Stratum, is_listable
from cidatf.errors import InputError
from cidatf.storage.atomic import file_digest, replacing
from cidatf.storage.ownership import bears, is_taken, refuse_foreign

_PAGE_MARK = '<meta name="cidatf-sheet"'


def _copy_name(image: Path | np.ndarray) -> str:
    return f"{digest(image).hex()[:16]}.png"


def has_row(images: np.ndarray, files: np.ndarray) -> np.ndarray:
    """Which of these images are among a sheet's files, as they are or by a copy that it made."""
    names = {name for file in files for name in (file.name, _copy_name(file))}
    return np.array([_copy_name(image) in names for image in images])


class SheetFolder:
    def __init__(self, path: Path, sheet: str = "labels.csv", page: str = PAGE) -> None:
        self.sheet, self.page, self._copies = path / sheet, path / page, path / "images"

    @classmethod
    def of_comparison(cls, run: Path) -> "SheetFolder":
        return cls(run, "compare.csv", "compare.html")

    @property
    def is_written_in(self) -> bool:
        return self.sheet.is_file() and not bears(self.page, file_digest(self.sheet))

    def require_free(self, overwrite: bool) -> None:
        is_blank = self.sheet.is_file() and not self.is_written_in
        ours = {self.sheet: is_blank, self.page: bears(self.page, _PAGE_MARK)}
        refuse_foreign(path for path, is_ours in ours.items() if is_taken(path) and not is_ours)
        if is_taken(self.page) and not overwrite:
            raise InputError(
                f"--output_dir: {str(self.page)!r} exists, and someone may be working in it; "
                "choose another folder, or pass --overwrite"
            )

    def clear(self) -> None:
        """Removes a sheet in which nobody has written, and its page."""
        self.require_free(overwrite=True)
        self.sheet.unlink(missing_ok=True)
        self.page.unlink(missing_ok=True)

    def row_of(
        self,
        image: Path | np.ndarray,
        pixel_range: PixelRange | None,
        label: str = "",
        guess: str = "",
        drawn_from: Stratum | Disputed | Checked | None = None,
        group: str = "",
    ) -> SheetRow:
        """With an absolute path, as a browser saves the sheet elsewhere. An array gets a file."""
        if not is_listable(image):
            copy = self._copies / _copy_name(image)
            if not copy.exists():
                with replacing(copy) as draft:
                    picture_of(pixels_of(image, pixel_range)).save(draft)
            image = copy
        assert isinstance(image, Path)
        return SheetRow(str(image.absolute()), label, guess, drawn_from, checksum(image), group)
