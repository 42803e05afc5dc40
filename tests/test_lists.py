"""Lists and folders as people and their tools leave them."""

import unicodedata
from pathlib import Path

import pytest
from PIL import Image

import apps.cida
import cidatf
from cidatf import InputError, limits
from cidatf.data.names import lookalikes
from cidatf.data.readers import read
from tests.support import FORMAT1, QUICK, python, user_environment
from tests.textures import textures, write_textures


@pytest.fixture(autouse=True)
def images():
    for name in ("a.png", "b.png", "c d.png", "#1.png", "z.avif"):
        Image.new("L", (16, 16)).save(name)


def rows(text, flag="source", encoding="utf-8", **options):
    Path("list.csv").write_text(text, encoding)
    domain = read(flag, "list.csv", labeled=True, **options)
    return dict(zip(domain.ids, domain.labels, strict=True))


ANIMALS = {"a.png": "cat", "b.png": "dog"}


@pytest.mark.parametrize(
    "text",
    [
        "path,split,labels\na.png,train,cat\nb.png,train,dog\n",
        "image,id,choice,annotator\na.png,1,cat,1\nb.png,2,dog,1\n",
        "filename, cat, dog, bird\na.png, 1, 0, 0\nb.png, 0, 1, 0\n",
        "Pets\n\nphoto;split;dog;cat\na.png;val;FALSE;TRUE\nb.png;val;TRUE;FALSE\n",
        ",Class Name,File-Name\n0,cat,a.png\n1,dog,b.png\n",
        "id,label,photo\n0,cat,a.png\n1,dog,b.png\n",
        "photo,animal\na.png,cat\nb.png,dog\n",
        "path split label\na.png train cat\nb.png train dog\n",
        "# made on Monday\n#gone.png,cat\na.png,cat\n# a note\nb.png,dog\n",
        'path,label,notes\na.png,cat,"two\nlines"\nb.png,dog,',
        "pets.csv\na.png cat\nb.png dog\n",
    ],
)
def test_the_exports_of_labelling_tools(text):
    assert rows(text) == rows(text, encoding="utf-16") == ANIMALS


@pytest.mark.parametrize("name", ["#1.png", "z.avif"])
@pytest.mark.parametrize("separator", ", ")
def test_the_first_row_is_no_title(name, separator):
    text = f"{name},bird\na.png,cat\nb.png,dog\n".replace(",", separator)
    assert rows(text) == ANIMALS | {name: "bird"}


def test_an_unknown_header_asks_for_the_label_column():
    text = "path,farm,animal\na.png,north,cat\nb.png,south,dog\n"
    with pytest.raises(InputError, match=r"'farm', 'animal' holds the labels.*--label_column"):
        rows(text)
    assert rows(text, label_column="Animal") == rows(text, label_column="3") == ANIMALS
    with pytest.raises(InputError, match="no --label_column 'animl'"):
        rows(text, label_column="animl")
    assert len(read("target", "list.csv", labeled=False)) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path,label\na.png,"12 pizza\nb.png,dog\n', "line 2: a quotation mark"),
        ('path,label,notes\na.png,cat,"12 inch\nb.png,dog,6"\n', "line 2: a quotation mark"),
        ('path,label\nb.png,dog\na.png,"12 pizza', "line 3: a quotation mark"),
        (f'path,label,notes\na.png,cat,"{"x" * 200_000}"\n', "line 2: a cell is too long"),
        ("path,cat,dog\na.png,1,1\n", "line 2 marks 'cat', 'dog'"),
        ("path,split\na.png,train\n", "line 2: 'a.png' has no label"),
        ("x.jp2,bird\na.png,cat\n", "line 1: 'x.jp2' does not exist"),
    ],
    ids=range(7),
)
def test_a_faulty_list_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=f"list.csv.*{message}"):
        rows(text)


def test_numbers_that_a_spreadsheet_respelled():
    text = "path,label\na.png,7\nb.png,1.0\nc d.png,1\n"
    assert [*rows(text).values()] == ["7", "1", "1"]
    assert [*rows(text, known=["007", "1.0"]).values()] == ["007", "1.0", "1.0"]
    assert [*rows("a.png,007\nb.png,7\n").values()] == ["007", "7"]
    assert [*rows("a.png,1.10\n", known=["1.1"]).values()] == ["1.10"]
    with pytest.raises(InputError, match=r"'7' may be '0+7', '0+7'"):
        rows(text, known=["007", "07"])


def test_shots_may_be_blank_and_their_new_classes_are_named(capsys):
    data = textures([0, 1], 5)
    base = cidatf.train((data[0], ["007"] * 5 + ["horse"] * 5), "base", **QUICK)
    paths = write_textures("new", *textures([0, 2, 3], 1))
    Path("shots.csv").write_text("path,label\n{},7\n{},hrose\n{},\n".format(*paths))
    with pytest.raises(InputError, match="'hrose' is probably a typo of 'horse'"):
        cidatf.upgrade(base, shots="shots.csv", output_dir="run", **QUICK)
    options = QUICK | {"quiet": False, "new_classes": "hrose"}
    run = cidatf.upgrade(base, shots="shots.csv", output_dir="run", **options)
    assert run.metrics["classes"] == ["007", "horse", "hrose"] and len(run.metrics["shots"]) == 2
    assert "new classes: 'hrose'" in capsys.readouterr().out
    assert lookalikes("SKU-12", ["SKU-13", "SKU12", "other"]) == ["SKU12"]
    with pytest.raises(InputError, match="no row has a label"):
        rows("path,label\na.png,\n", "shots")


def test_paths_match_in_either_unicode_form():
    composed, apart = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    Path(apart).mkdir()
    Path("a.png").rename(f"{apart}/{composed}.png")
    assert [*rows(f"{composed}/{apart}.png,cat\n").values()] == ["cat"]
    assert len(read("target", composed, labeled=False)) == 1


def test_a_folder_names_what_it_passes_over_and_survives_a_loop(capsys):
    write_textures("data/train", *textures([0, 1], 2))
    Path("data/train/0/again").symlink_to("..")
    Path("data/train/up").symlink_to("../..")
    for name in ("scan.dcm", "0/scan.dcm", "Thumbs.db"):
        Path("data/train", name).touch()
    assert len(read("source", "data/train", labeled=True)) == 4
    assert "passed over 2 files of the kinds '.dcm'" in capsys.readouterr().err
    write_textures("data/val", *textures([0, 1], 1))
    with pytest.raises(
        InputError, match="holds the splits 'train', 'val': name one, as data/train"
    ):
        read("source", "data", labeled=True)


def test_lists_and_classes_past_their_limits(monkeypatch):
    for limit, unit in (("TEXT_BYTES", "bytes"), ("IMAGES", "rows"), ("CLASSES", "classes")):
        with (
            monkeypatch.context() as patch,
            pytest.raises(InputError, match=f"{unit}, and the lim"),
        ):
            patch.setattr(limits, f"MOST_{limit}", 2)
            rows("path,label\na.png,x\nb.png,y\nc d.png,z\n")
    # The fault on line 3 is never reached.
    with pytest.raises(InputError, match=r"line 2: 'no.png' does not exist"):
        rows('path,label\nno.png,x\na.png,"' + "x" * 200_000)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_flagfile_as_windows_saves_it(encoding, capsys):
    Path("flags.cfg").write_text(f"--model={FORMAT1}/twice\r\n--target=né\r\n", encoding)
    assert apps.cida.main(["--flagfile=flags.cfg", "--output_dir=run"]) == 2
    assert "'né' does not exist" in capsys.readouterr().err


def test_help_in_a_windows_pipe(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert user_environment()["PYTHONIOENCODING"] == "cp1252"
    assert "KerasTuner" in python("-m", "apps.tune", "--help").stdout
    launch = "import sys, apps.launcher; sys.argv[1:] = ['-h']; apps.launcher.main()"
    assert "KerasTuner" in python("-c", launch).stdout
