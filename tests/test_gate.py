"""The way into service, and back: holds, `promote`, `rollback` and the history."""

import errno
import json
import re
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import cidatf
from apps.launcher import app
from benchmarks.browser import Browser
from cidatf.service import gate, publishing, rollback
from tests.support import python, rows_of, true_label, write_rows
from tests.textures import backbone, textures, write_textures

pytestmark = pytest.mark.usefixtures("light_exports")

SERVED = Path("savedmodels/photos")
LEARN = {"effort": 0.2, "augment": "none", "quiet": True, "report": False}


def run(name, *flags):
    return app(name).main([str(flag) for flag in flags])


def versions(channel=""):
    return sorted(int(path.name) for path in (SERVED / channel).glob("[0-9]*"))


def classes_in_service():
    return "".join(cidatf.load(SERVED).class_names)


def labeled(count, label=true_label, sheet="held/compare.csv"):
    rows = rows_of(sheet)
    filled = [row | {"label": label(row)} for row in rows[:count]]
    return write_rows("filled.csv", [*filled, *rows[count:]])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Folders of images in another style, with a class more."""
    folder = tmp_path_factory.mktemp("project")
    write_textures(folder / "june", *textures(range(5), 30, style=1))
    write_textures(folder / "few", *textures([0, 1, 4, 4, 4, 4, 4, 4], 2, style=1, seed=2))
    return folder


@pytest.fixture
def served(photo_base):
    cidatf.export(photo_base)
    return SERVED


def shot_of(label, name=None):
    return textures([label], 1, style=1, seed=1)[0], [str(name or label)]


@pytest.fixture
def held(served, project):
    """It has learnt a class, and so changes many answers."""
    data = {"target": project / "few", "shots": shot_of(4)}
    result = cidatf.upgrade(served, output_dir="held", **data, **LEARN)
    assert result.held and result.verdict == "doubtful" and versions() == [1]
    return result


@pytest.fixture
def second(served, project):
    data = {"target": project / "june", "shots": shot_of(4), "unattended": True}
    result = cidatf.upgrade(served, output_dir="second", **data, **LEARN)
    assert result.verdict == "ok" and not result.held and versions() == [1, 2]
    return result


def test_a_held_run_exits_with_3_and_is_still_of_use(held, project, capsys):
    write_textures("new", *shot_of(4))
    flags = [f"--model={SERVED}", f"--target={project}/few", "--shots=new", "--effort=0.2"]
    for _ in range(2):
        assert run("cida", *flags, "--output_dir=run") == 3
        said = capsys.readouterr()
        assert "cidatf promote --model=run --labels=compare.csv" in said.out
        assert re.search("the model is held. . claims are open", said.err)
    assert "The model is held" in Path("run/report.html").read_text()
    assert set(cidatf.predict("run", project / "june/4").labels) == {"4"}
    assert "'run' is held" in capsys.readouterr().err
    assert (
        cidatf.evaluate("run", project / "june", against=SERVED)["against"]["verdict"] == "better"
    )
    assert classes_in_service() == "0123"


def test_the_sheet_holds_disagreements_and_names_no_answer(held, project):
    rows = rows_of("held/compare.csv")
    ours, theirs = (cidatf.predict(model, project / "few") for model in (held, SERVED))
    differing = [
        p for p, a, b in zip(ours.paths, ours.labels, theirs.labels, strict=True) if a != b
    ]
    assert sorted(row["path"] for row in rows) == differing != [row["path"] for row in rows]
    assert not any(row["guess"] or row["label"] for row in rows)


def test_labels_let_it_in_once_they_are_enough(held, capsys):
    assert run("promote", "--model=held", f"--labels={labeled(2)}") == 3
    said = capsys.readouterr()
    assert re.search(r"open +12 of 16 +2-0 +2  It is better", said.out)
    assert "no label" not in said.err and versions() == [1]
    assert run("promote", "--model=held", f"--labels={labeled(5)}") == 0
    assert run("promote", "--model=held", f"--labels={labeled(5)}") == 0
    assert versions() == [1, 2] and classes_in_service() == "01234"
    entry = cidatf.inspect(SERVED)["history"][-1]
    assert (entry["run"], entry["action"], entry["forced"]) == ("held", "promote", False)
    assert "5 wins to 0 on 5 labels" in capsys.readouterr().out
    assert cidatf.export("held", export_dir="elsewhere") == [Path("elsewhere/1")]
    taught = cidatf.upgrade(SERVED, shots="filled.csv", output_dir="next", export=False, **LEARN)
    assert len(taught.metrics["shots"]) == 5


WITHOUT_TENSORFLOW = """
import sys
from apps.launcher import app
codes = [app(name).main(flags) for name, *flags in map(str.split, sys.argv[1:])]
print(codes, "tensorflow" in sys.modules)
"""


def test_a_sheet_that_settles_nothing_a_bad_one_and_inspect_wait_for_no_tensorflow(
    served, project, monkeypatch
):
    # So the store lacks most images of the sheet.
    monkeypatch.setattr("cidatf.examples.store.Contents.bounds", lambda *_: (2, 2))
    data = {"target": project / "june", "shots": shot_of(4), "keep_examples": True}
    assert cidatf.upgrade(served, output_dir="held", **data, **LEARN).held
    Path("other.csv").write_text(Path(labeled(2)).read_text("utf-8").replace("pair ", "pair 0"))
    commands = [
        "promote --model=held --labels=other.csv",
        "promote --model=held --labels=filled.csv",
    ]
    commands += ["inspect --model=held", f"inspect --model={SERVED}"]
    said = python("-c", WITHOUT_TENSORFLOW, *commands)
    assert said.stdout.endswith("[2, 3, 0, 0] False\n") and "2-0" in said.stdout
    assert "drawn for two other models" in said.stderr
    (june,) = cidatf.inspect("held")["examples"]["domains"]
    assert june["labels"] == 1 + 2
    assert cidatf.promote("held", labeled(9)).in_service
    assert cidatf.inspect("held")["examples"]["domains"][0]["labels"] == 1 + 9


def test_labels_that_side_with_the_model_in_service_say_worse(held):
    answers = cidatf.predict(SERVED, "held/compare.csv")
    theirs = dict(zip(answers.paths, answers.labels, strict=True))
    result = cidatf.promote("held", labeled(5, lambda row: theirs[row["path"]]))
    assert (result.outcome, result.losses, result.in_service) == ("worse", 5, False)
    assert versions() == [1]


@pytest.mark.parametrize("deletes", [False, True])
def test_rows_that_are_skipped_or_deleted_are_no_way_to_win(held, deletes):
    rows = rows_of(labeled(7))
    rest = [] if deletes else [row | {"label": ""} for row in rows[:2]]
    result = cidatf.promote("held", write_rows("sorted.csv", [*rows[2:], *rest], ";"))
    assert (result.outcome, result.wins) == ("undecided", 5) and versions() == [1]


def test_any_labeled_set_serves_if_it_speaks_for_the_domain_and_was_not_learnt(held, project):
    with pytest.raises(cidatf.InputError, match="all of its images were trained on"):
        cidatf.promote("held", shot_of(4))
    one_class = cidatf.promote("held", textures([4], 9, style=1), images=project / "june")
    assert not one_class.in_service and (one_class.wins, one_class.outcome) == (9, "undecided")
    assert cidatf.promote("held", project / "june").in_service


def test_a_sheet_speaks_only_for_its_two_models(held, second, project):
    with pytest.raises(cidatf.InputError, match="drawn for two other models"):
        cidatf.promote("held", labeled(9))
    with pytest.raises(cidatf.InputError, match="says nothing of accuracy"):
        cidatf.evaluate("held", "filled.csv")


def test_a_hold_outlasts_export_editing_and_training(held, project, capsys):
    for flags in (["--format=savedmodel"], ["--format=keras"], ["--export_dir=empty"]):
        assert run("export", "--model=held", *flags) == 3
    assert run("edit", "--model=held", "--rename=4=four", "--output_dir=edited") == 3
    assert run("edit", "--model=held", "--retire=0", "--output_dir=b", "--export_dir=empty") == 3
    cidatf.edit("held", "quiet", rename="4=four", export=False)
    assert run("export", "--model=quiet", "--export_dir=empty") == 3
    assert cidatf.upgrade("held", target=project / "june", output_dir="child", **LEARN).held
    assert versions() == [1] and not Path("empty").exists()
    filled = labeled(5, lambda row: "four", "edited/compare.csv")
    assert cidatf.promote("edited", filled).in_service and classes_in_service() == "0123four"


def test_force_lifts_a_hold_and_is_recorded(held, capsys):
    assert run("export", "--model=held", "--force") == 0
    assert [entry["forced"] for entry in cidatf.inspect(SERVED)["history"]] == [False, True]
    assert "FORCED" in capsys.readouterr().out
    assert not cidatf.edit(SERVED, "edited", rename="4=four").held


def test_labels_that_force_overrules_are_recorded(held, capsys):
    assert cidatf.promote("held", labeled(2), force=True).in_service
    entry = cidatf.inspect(SERVED, quiet=True)["history"][-1]
    assert entry["forced"] and entry["evidence"]["labels"]["wins"] == 2
    assert "Forced   2 claims are open" in capsys.readouterr().out


def test_a_sheet_that_was_filled_in_place_is_not_drawn_over(held, project):
    written = Path(labeled(2)).replace("held/compare.csv").read_bytes()
    with pytest.raises(cidatf.InputError, match="Move it elsewhere"):
        cidatf.promote("held", images=project / "june")
    assert Path("held/compare.csv").read_bytes() == written


def test_where_the_models_agree_it_needs_no_label(served):
    run = cidatf.upgrade(served, target=textures(range(4), 2, seed=7)[0], output_dir="run", **LEARN)
    assert not run.held and not Path("run/compare.csv").exists() and versions() == [1, 2]


def test_an_upgrade_that_changes_many_answers_waits_unless_it_is_unattended(
    served, project, capsys
):
    data = {"target": project / "june", "shots": shot_of(4), "output_dir": "run", **LEARN}
    waiting = cidatf.upgrade(served, **data)
    assert waiting.held and waiting.verdict == "ok" and versions() == [1]
    assert not cidatf.upgrade(served, unattended=True, **data).held
    assert cidatf.inspect(SERVED)["history"][-1]["evidence"]["unattended"]
    assert "UNATTENDED" in capsys.readouterr().out


def test_classes_that_swap_their_looks_are_held_and_labels_refute_them(served, project):
    images, labels = textures(range(4), 4, style=1, seed=3)
    data = {"target": project / "june", "shots": (images, np.array([1, 0, 2, 3])[labels])}
    assert cidatf.upgrade(served, output_dir="held", **data, **LEARN).held
    assert cidatf.promote("held", labeled(20), quiet=True).outcome == "worse"


def test_shots_filled_down_and_a_test_of_the_new_class_let_nothing_in(served, project):
    shots = textures(range(5), 30, style=1, seed=3)[0], ["4"] * 150
    test = textures([0, 1, 2, 3, *[4] * 12], 1, style=1, seed=4)
    data = {"target": project / "june", "shots": shots, "test": test, "unattended": True}
    run = cidatf.upgrade(served, output_dir="run", **data, **LEARN)
    assert run.metrics["test"]["after"]["shared"] < 0.5 and run.held and versions() == [1]


def test_a_few_labels_do_not_outweigh_a_test(served, project):
    images, labels = textures([0, 1, 2, 3, *[4] * 4], 30, style=1, seed=4)
    # By these labels, the images of the new class are all of what the model in service says.
    labels = np.array(cidatf.predict(served, images).labels)
    data = {"target": project / "few", "shots": shot_of(4), "test": (images, labels)}
    assert cidatf.upgrade(served, output_dir="run", **data, **LEARN).verdict == "failed"
    for _ in range(2):
        result = cidatf.promote("run", project / "few", quiet=True)
        assert (result.outcome, result.wins, result.in_service) == ("worse", 12, False)


def test_the_labels_that_let_a_model_in_do_not_undo_its_rollback(served, project):
    data = {"target": project / "june", "shots": shot_of(4), **LEARN, "report": True}
    cidatf.upgrade(served, output_dir="held", **data)
    assert cidatf.promote("held", labeled(14), quiet=True).in_service
    assert "went into service" in Path("held/report.html").read_text()
    cidatf.rollback(SERVED, quiet=True)
    assert "It was rolled back" in Path("held/report.html").read_text()
    assert not cidatf.promote("held", labeled(14), quiet=True, unattended=True).in_service
    with pytest.raises(cidatf.HeldError):
        cidatf.export("held", export_dir="fresh")
    assert cidatf.promote("held", labeled(28), export_dir=SERVED, quiet=True).in_service


def test_a_rollback_that_is_undone_weighs_on_no_later_model(second):
    cidatf.rollback(SERVED, quiet=True), cidatf.rollback(SERVED, to=2, quiet=True)
    assert not cidatf.edit(SERVED, "edited", rename="4=x", quiet=True).held


def test_a_rollback_that_loses_a_race_changes_nothing(second, monkeypatch):
    def locked(folder):
        cidatf.edit(SERVED, "third", rename="4=x", quiet=True)
        return publishing.locked(folder)

    monkeypatch.setattr(rollback, "locked", locked)
    assert run("rollback", f"--model={SERVED}") == 2 and classes_in_service() == "0123x"


def test_retiring_a_domain_frees_a_model_that_has_lost_it(photo_base, capsys):
    options = {"backbone": photo_base / "model/backbone.keras", "domain": "plant", **LEARN}
    cidatf.train(textures(range(4), 100), "photos", **options)
    # At the new site, what looks like one class of the plant is of a new one.
    shots, test = ((textures([3], 60, seed=n)[0], ["4"] * 60) for n in (1, 2))
    data = {"shots": shots, "test": test, "domain": "site"}
    held = cidatf.upgrade(SERVED, output_dir="run", **data, **LEARN)
    assert held.held and "'plant' is gone" in str(held.metrics["service"]["reasons"])
    cidatf.edit(SERVED, retire_domain="plant", quiet=True)
    assert cidatf.promote(held, quiet=True).in_service
    assert json.loads(Path("run/metrics.json").read_text())["verdict"]["level"] == "ok"


def test_the_sheet_of_a_domain_that_was_never_learnt_makes_no_claim(served, project):
    cidatf.upgrade(served, target=project / "june", shots=shot_of(4), output_dir="held", **LEARN)
    answers = cidatf.predict(served, "held/compare.csv")
    theirs = dict(zip(answers.paths, answers.labels, strict=True))
    cidatf.promote("held", labeled(30, lambda row: theirs[row["path"]]), quiet=True)
    run = cidatf.upgrade(served, target=textures(range(4), 9, seed=7)[0], output_dir="run", **LEARN)
    assert versions() == [1, 2] and "june" not in str(run.metrics["service"]["claims"])


def test_a_tie_on_the_old_domain_does_not_replace_a_model_of_another_network(photo_base):
    source, options = textures(range(4), 20), {"backbone": photo_base / "model/backbone.keras"}
    cidatf.train(source, "photos", keep_examples=False, **options, **LEARN)
    cidatf.upgrade(SERVED, target=textures(range(4), 20, style=1)[0], output_dir="next", **LEARN)
    backbone(seed=1).save("other.keras")
    options = {"backbone": "other.keras", "test": textures(range(4), 40, seed=9), "overwrite": True}
    again = cidatf.upgrade(
        source=source, output_dir="photos", keep_examples=False, **options, **LEARN
    )
    assert again.metrics["verdict"]["checks"]["test"] == 0
    assert again.held and versions() == [1, 2]


def test_a_run_from_an_older_parent_does_not_take_classes_out_of_service(
    second, photo_base, project
):
    data = {"target": textures(range(4), 20, style=2)[0], "test": textures(range(4), 40, 2, 1)}
    sibling = cidatf.upgrade(photo_base, output_dir="sibling", **data, **LEARN)
    assert sibling.held and "It lacks '4'" in sibling.metrics["service"]["reasons"][0]
    assert cidatf.edit(photo_base, "edited", rename="0=zero").held
    with pytest.raises(cidatf.HeldError, match="cidatf rollback"):
        cidatf.export(photo_base)
    assert not cidatf.promote("sibling", project / "june").in_service
    assert not cidatf.edit(SERVED, "retired", retire="4").held and classes_in_service() == "0123"


def test_a_run_that_is_ok_against_the_model_in_service_needs_not_be_its_child(
    second, photo_base, project
):
    data = {"target": project / "june", "shots": textures([4], 2, style=1, seed=5)}
    assert not cidatf.upgrade(photo_base, output_dir="sibling", **data, **LEARN).held
    assert versions() == [1, 2, 3]


def test_a_verdict_against_another_model_lets_nothing_in(served, project):
    data = {"target": project / "june", "shots": shot_of(4), "export": False}
    first, other = (
        cidatf.upgrade(served, output_dir=str(s), seed=s, **data, **LEARN) for s in (1, 2)
    )
    assert first.verdict == other.verdict == "ok"
    with pytest.raises(cidatf.HeldError, match="No image is at hand"):
        cidatf.export(first, unattended=True), cidatf.export(other, unattended=True)
    assert versions() == [1, 2]


def test_a_gain_does_not_make_up_for_a_forgotten_class(served):
    """Its shots give a class of the past another name, and its target has none of that class."""
    images, labels = textures([0, 1, 2, 5], 25, style=1)
    shots = np.concatenate([textures([3], 30, seed=3)[0], textures([5], 3, 1, 1)[0]]), ["5"] * 33
    data = {"target": images, "shots": shots, "test": textures([0, 1, 2, 5], 30, 1, 2)}
    # The regression would keep that class, and leave the gate nothing to find.
    result = cidatf.upgrade(served, output_dir="run", without="least_squares", **data, **LEARN)
    verdict = result.metrics["verdict"]
    assert verdict["vouched"] and result.held and "'3' keeps half" in " ".join(verdict["forgets"])
    promotion = cidatf.promote(result, (images, labels))
    assert promotion.wins > 20 and not promotion.in_service
    options = {"source_test": textures([0], 100, seed=4), "export_dir": "empty"}
    assert "'3' keeps half" in " ".join(cidatf.promote(result, (images, labels), **options).reasons)


def test_rollback_goes_back_step_by_step_and_never_reuses_a_number(second, capsys):
    cidatf.edit(SERVED, "third", rename="4=x", quiet=True)
    written = (SERVED / "history.jsonl").read_bytes()
    assert cidatf.rollback(SERVED) == SERVED / "4" and classes_in_service() == "01234"
    assert run("rollback", f"--model={SERVED}") == 0 and classes_in_service() == "0123"
    assert run("rollback", f"--model={SERVED}") == 2
    shutil.rmtree(SERVED / "5")
    assert cidatf.rollback(SERVED, to=3) == SERVED / "6" and classes_in_service() == "0123x"
    assert (SERVED / "history.jsonl").read_bytes().startswith(written)
    history = cidatf.inspect(SERVED)["history"]
    assert [entry["exports"] for entry in history] == [[str(n)] for n in range(1, 7)]
    assert "back to version 3" in capsys.readouterr().out
    for flags in (
        [f"--model={SERVED}", "--to=5"],
        [f"--model={SERVED}", "--to=3"],
        ["--model=third"],
    ):
        assert run("rollback", *flags) == 2


def test_keeping_the_newest_versions_spares_the_rollback_the_history_and_a_users_file(second):
    for number in range(3):
        cidatf.edit(SERVED, f"edit{number}", rename={str(number): f"n{number}"}, quiet=True)
    backbones = {file.stat().st_ino for file in SERVED.glob("models/*/backbone.keras")}
    assert len(backbones) == 1 and versions() == [1, 2, 3, 4, 5]
    for _ in range(2):
        cidatf.export(SERVED, quiet=True)
    (SERVED / "2" / "notes.txt").write_text("mine")
    history = cidatf.inspect(SERVED, quiet=True)["history"]
    assert run("export", f"--model={SERVED}", "--keep_versions=2") == 0
    assert versions() == [2, 4, 6, 7] and len([*SERVED.glob("models/*")]) == 3
    assert cidatf.inspect(SERVED, quiet=True)["history"] == history
    assert cidatf.rollback(SERVED).name == "8" and classes_in_service() == "n0n1234"


def test_nothing_undoes_a_rollback_by_itself(second, photo_base, project):
    cidatf.rollback(SERVED)
    data = {"target": project / "june", "shots": shot_of(4)}
    cidatf.upgrade(photo_base, output_dir="second", **data, **LEARN)
    assert cidatf.upgrade(photo_base, output_dir="again", **data, **LEARN).held
    assert cidatf.upgrade(second, output_dir="child", **data, **LEARN).held
    assert cidatf.edit(second, "edited", rename="4=four").held
    for model in (second, cidatf.edit(second, "quiet", rename="4=x", export=False)):
        with pytest.raises(cidatf.HeldError, match=r"after the rollback|labels must tell"):
            cidatf.export(model)
    assert versions() == [1, 2, 3] and cidatf.promote(second, project / "june").in_service


def test_the_model_in_service_outlasts_its_run_and_holds_no_image(served, project, capsys):
    images = textures(range(4), 15, style=1)[0]
    first = cidatf.follow(
        served, targets=[images], output_dir="run", alignment="class_means", **LEARN
    )
    assert versions("generalist") == versions("specialist") == [1]
    assert not list(SERVED.rglob("memory.npz"))
    again = cidatf.follow(served, targets=[images], output_dir="run", overwrite=True, **LEARN)
    assert again.metrics["memory_images"] == first.metrics["memory_images"] + 60
    shutil.rmtree("run")
    assert not cidatf.follow(served, targets=[images], output_dir="last", **LEARN).held
    assert "stand in for its stored images" in capsys.readouterr().err
    assert cidatf.drift(served, images, quiet=True)["needs_action"] is False
    with pytest.raises(cidatf.InputError, match="only `predict` uses"):
        cidatf.evaluate(SERVED / "specialist/1", project / "june")
    cidatf.rollback(SERVED, to=1)
    watched, mirrored = (cidatf.inspect(SERVED / each, quiet=True) for each in ("", "generalist"))
    assert watched["lineage"] == mirrored["lineage"] and len(watched["lineage"]) == 1


def test_an_unrelated_model_gets_in_by_labels_alone(served, photo_base, project, capsys):
    options = {"backbone": photo_base / "model/backbone.keras", "export_dir": served, **LEARN}
    with pytest.raises(cidatf.InputError, match="unrelated model"):
        cidatf.train(textures(range(5), 12), "fresh", **options)
    fresh = cidatf.train(textures(range(5), 12), "fresh", export=False, **options)
    assert not cidatf.promote(fresh, export_dir=served).in_service
    assert not cidatf.promote(fresh, images=project / "june", export_dir=served).in_service
    assert cidatf.promote(fresh, labeled(9, sheet="fresh/compare.csv")).in_service
    assert "could not be checked" in capsys.readouterr().out
    assert not cidatf.edit(served, "edited", rename="4=x").held and classes_in_service() == "0123x"


def test_of_two_promotions_at_once_one_goes_in(served, project, monkeypatch):
    data = {"target": project / "june", "shots": shot_of(4), "export": False}
    runs = [cidatf.upgrade(served, output_dir=str(s), seed=s, **data, **LEARN) for s in (1, 2)]
    both_written, write, results = threading.Barrier(2), gate._write, []
    monkeypatch.setattr(gate, "_write", lambda *given: (write(*given), both_written.wait(60)))

    def promote(each):
        results.append(cidatf.promote(each, project / "june", quiet=True))

    threads = [threading.Thread(target=promote, args=[each]) for each in runs]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert sorted(result.in_service for result in results) == [False, True]
    assert versions() == [1, 2] and len(cidatf.inspect(SERVED, quiet=True)["history"]) == 2


@pytest.mark.parametrize("name", ["weights.npz", "lineage.json", "history.jsonl"])
def test_a_full_disk_leaves_the_model_in_service(held, monkeypatch, name):
    def full(*given, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    where = {
        "weights.npz": (gate.shutil, "copyfile"),
        "lineage.json": (publishing, "write_json"),
        "history.jsonl": (Path, "write_text"),
    }
    sheet = labeled(5)
    with monkeypatch.context() as patch:
        patch.setattr(*where[name], full)
        assert run("promote", "--model=held", f"--labels={sheet}") == 1
    assert versions() == [1] and len(cidatf.inspect(SERVED, quiet=True)["history"]) == 1
    assert not list(SERVED.rglob(".cidatf-*"))
    assert cidatf.promote("held", sheet).in_service and classes_in_service() == "01234"


_KILLED = """
import os, pathlib, signal, sys
import cidatf
renames, replace = iter(range(int(sys.argv[1]), -1, -1)), pathlib.Path.replace
def replace_or_die(draft, path):
    return replace(draft, path) if next(renames) else os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = replace_or_die
cidatf.rollback("savedmodels/photos")
"""


@pytest.mark.parametrize(("renames", "classes"), [(1, "01234"), (2, "01234"), (3, "0123")])
def test_a_kill_leaves_a_whole_version_or_none(second, renames, classes):
    assert python("-c", _KILLED, renames, check=False).returncode == -signal.SIGKILL
    assert classes_in_service() == classes
    history = cidatf.inspect(SERVED, quiet=True)["history"]
    assert [int(entry["exports"][0]) for entry in history] == versions()
    newest = cidatf.rollback(SERVED, to=1 if classes == "01234" else 2)
    lines = (SERVED / "history.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines][:-1] == history
    assert int(newest.name) == max(versions()) and not list(SERVED.glob(".cidatf-*"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
@pytest.mark.slow
def test_the_page_and_promote_show_the_same_claims_after_every_label(served, tmp_path, request):
    images, labels = textures(range(5), 30, style=1)
    # Each image has a near copy, as the frames of a video have.
    copies = np.clip(images + np.random.default_rng(0).integers(-2, 3, images.shape), 0, 255)
    write_textures("june", np.concatenate([images, copies.astype("u1")]), np.tile(labels, 2))
    cidatf.upgrade(served, target="june", shots=shot_of(4), output_dir="held", **LEARN)
    browser, rows = Browser(tmp_path / "profile"), rows_of("held/compare.csv")
    request.addfinalizer(browser.close)
    browser.open(Path("held/compare.html"))
    assert browser.value("document.querySelectorAll('.guess').length") == 0
    cells = "[...document.querySelector('#claims tbody').rows].map((row) => row.innerText)"
    browser.press("Enter", "s", "j")
    rows[1]["label"], is_enough = "junk", False
    for row in rows[2:]:
        browser.press("4")
        row["label"] = "4"
        is_enough = not browser.value("document.getElementById('enough').hidden")
        result = cidatf.promote("held", write_rows("so_far.csv", rows), quiet=True)
        claims = json.loads(Path("held/metrics.json").read_text())["service"]["claims"]
        for shown, claim in zip(browser.value(cells), claims, strict=True):
            score, needed = "{wins}-{losses}".format(**claim), str(claim["labels_needed"] or "")
            assert [shown.split("\t")[n] for n in (1, 3, 4)] == [claim["status"], score, needed]
        assert result.in_service == is_enough
        if is_enough:
            break
    assert is_enough and browser.errors == []
