"""Lists that were written elsewhere, and sheets that a spreadsheet has had."""

import shutil
from pathlib import Path

import pytest

import cidatf
from cidatf.data.readers import read
from tests.support import QUICK, rows_of, true_label, write_rows
from tests.textures import textures, write_textures


@pytest.fixture
def june():
    return write_textures("project/june", *textures(range(2), 3))


def listed(entries, header="image,choice", name="mail/list.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join([header, *(f"{e},{n // 3}" for n, e in enumerate(entries))]))
    return name


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("/data/upload/1/3fa9c400-{0.name}", "image,choice"),
        ("/data/local-files/?d=june%2F{0.parent.name}/{0.name}", "image,choice"),
        ("/srv/old/june/{0.parent.name}/{0.name}", "path,label"),
        ("C:\\work\\june\\{0.parent.name}\\{0.name}", "path,label"),
        ("s3://bucket/{0.parent.name}/{0.name}?v=2", "path,label"),
        ("{0.stem}", "id,label"),
        ("{0.stem}", "image_id,label"),
        ("{0.stem}", "id_code,diagnosis"),
        ("{0.stem}", "image,level"),
    ],
)
def test_images_are_found_by_the_ends_of_their_paths(june, form, header):
    entries = [form.format(path) for path in june]
    for domain in (
        read("shots", listed(entries, header, "project/list.csv"), labeled=True),
        read("shots", listed(entries, header) + "@root=../project/june", labeled=True),
        read("shots", listed(entries, header), labeled=True, image_folders=[Path("project/june")]),
    ):
        assert [path.resolve() for path in domain.images] == [path.resolve() for path in june]
        assert domain.labels.tolist() == [*"000111"]


def test_two_matches_are_named_and_a_missing_image_is_not_taken_for_another(june):
    shutil.copytree("project/june", "project/july")
    with pytest.raises(cidatf.InputError, match=r"july/0/000.jpg' or '.*june/0/000.jpg'"):
        read("shots", listed(["/old/000.jpg"], name="project/a.csv"), labeled=True)
    Path("project/july").rename("project/may")
    shutil.move("project/june", "june")
    with pytest.raises(cidatf.InputError, match="does not exist"):
        read("shots", listed(["july/0/000.jpg"], name="project/a.csv"), labeled=True)
    shutil.move("june", "project/june")
    june[0].unlink()
    for entry in ("june/0/000.jpg", "/old/1/001.jpg"):
        with pytest.raises(cidatf.InputError, match="does not exist"):
            read("shots", listed([entry], name="project/a.csv"), labeled=True)


def test_only_an_uploads_name_loses_its_random_digits(june):
    names = ["20240601-1.jpg", "3fa9c400-a.jpg", "77a9c401-a.jpg", "my photo (1).jpg"]
    files = [path.rename(path.with_name(name)) for path, name in zip(june, names, strict=False)]
    entries = [f"/data/upload/1/{name}" for name in (*names[1:3], "0a0a0a0a-my_photo_1.jpg")]
    assert [*read("shots", listed(entries, name="project/a.csv"), labeled=True).images] == files[1:]
    with pytest.raises(cidatf.InputError, match="does not exist"):
        read("shots", listed(["1.jpg"], name="project/a.csv"), labeled=True)


def test_images_are_found_through_links_and_past_an_emptied_folder(june, capsys):
    Path("project/june").rename("store")
    Path("project/june/0").mkdir(parents=True)
    shots = listed(["june/0/000.jpg"], name="project/a.csv")
    assert (
        read("shots", shots, labeled=True, image_folders=[Path("store")]).ids == "store/0/000.jpg"
    )
    assert not capsys.readouterr().err
    Path("project/july").symlink_to("../store")
    shots = listed(["/srv/may/0/000.jpg"], name="project/a.csv")
    assert read("shots", shots, labeled=True).ids == "project/july/0/000.jpg"
    assert "taking '/srv/may/0/000.jpg' for" in capsys.readouterr().err


def test_a_sheet_survives_a_move_of_its_project(photo_base, june):
    write_textures("project/june", *textures(range(4), 5, seed=1))
    sheet = cidatf.review(photo_base, "project/june", "project/runs/audit", audit=True, quiet=True)
    assert sheet.read_bytes().startswith(b"\xef\xbb\xbfpath,")
    write_rows(sheet, [row | {"label": true_label(row)} for row in rows_of(sheet)])
    before = cidatf.evaluate(photo_base, sheet, quiet=True)
    Path("project").rename("moved")
    assert cidatf.evaluate(photo_base, "moved/runs/audit/labels.csv", quiet=True) == before


def test_cvats_unlabeled_images_are_no_class(june):
    shutil.copytree("project/june/0", "project/june/no_label")
    assert read("shots", "project/june", labeled=True).class_names() == ["0", "1"]
    assert len(read("target", "project/june", labeled=False)) == 9
    assert len(read("shots", "project/june", labeled=True, known=["no_label"])) == 9


@pytest.mark.parametrize(
    ("known", "saved", "cause"),
    [
        (["1-2", "3-5"], "5-Mar", "as the dates"),
        (["1-2", "3-5"], "03.05.2026", "as the dates"),
        (["grün"], "grÃ¼n", "is 'grün'"),
    ],
)
def test_names_that_a_spreadsheet_has_changed_are_refused(june, known, saved, cause):
    Path("list.csv").write_text(f"path,label\n{june[0]},{saved}", encoding="utf-8")
    with pytest.raises(cidatf.InputError, match=cause):
        read("shots", "list.csv", labeled=True, known=known)
    mended = read("shots", "list.csv", labeled=True, known=known, renames={saved: known[0]})
    assert mended.class_names() == known[:1]


def test_a_second_round_remembers_skips_and_is_refused_while_blank(photo_base):
    write_textures("store", *textures(range(4), 3, style=1))
    rows = rows_of(cidatf.review(photo_base, "store", "one", budget=6, quiet=True))
    filled = [row | {"label": true_label(row) * (n in (0, 2, 3))} for n, row in enumerate(rows)]
    filled[4]["guess"] = "(skipped)"
    first = write_rows("mail/one.csv", filled)
    sheet = cidatf.review(photo_base, "store", "two", budget=12, labels=first, quiet=True)
    asked = {row["path"] for row in rows_of(sheet) if not row["guess"].startswith("(")}
    assert len(asked) == 7 and asked & {row["path"] for row in rows} == {rows[5]["path"]}
    with pytest.raises(cidatf.InputError, match=r"newest round has a label.*Downloads"):
        cidatf.upgrade(photo_base, target="store", shots=sheet, output_dir="run", **QUICK)
    second = rows_of(sheet)
    second[0]["label"] = true_label(second[0])
    last = cidatf.review(photo_base, "store", "three", labels=write_rows(sheet, second), quiet=True)
    assert sum(row["guess"] == "(skipped earlier)" for row in rows_of(last)) == 2


def test_later_rounds_keep_the_keys_of_new_classes_and_the_skips_of_arrays(photo_base):
    images, sheet, skipped = textures(range(4), 4, style=1)[0], None, set()
    for number, labels in enumerate([["yield", "stop"], ["", ""], ["stop", "ahead"], ["", ""]]):
        sheet = cidatf.review(photo_base, images, f"{number}", budget=3, labels=sheet, quiet=True)
        rows = rows_of(sheet)
        assert not skipped & {Path(row["path"]).name for row in rows[:3]}
        for row, label in zip(rows, [*labels, ""], strict=False):
            row |= {"label": label} if label else {"guess": "(skipped)"}
            skipped |= set() if label else {Path(row["path"]).name}
        write_rows(sheet, rows)
    assert '"3", "yield", "stop", "ahead"]' in Path("3/review.html").read_text()
    Path(rows[0]["path"]).unlink()
    last = cidatf.review(photo_base, images, "last", budget=16, labels=sheet, quiet=True)
    assert sum(row["guess"] == "(skipped earlier)" for row in rows_of(last)) == len(skipped) - 1


def test_a_checked_sheet_that_was_not_saved_over_is_named(photo_base, june, capsys):
    sheet = cidatf.review(photo_base, "project/june", "check", check=True, quiet=True)
    for is_unsaved in True, False:
        cidatf.review(photo_base, sheet, f"{is_unsaved}", check=True, quiet=True)
        assert ("no label mended" in capsys.readouterr().err) == is_unsaved
        write_rows(sheet, rows_of(sheet)[1:])
