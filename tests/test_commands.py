import csv
import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import apps.cida
import apps.predict
import cidatf
from apps.launcher import COMMANDS
from tests.support import ROOT, digits, python, same_arrays, slanted, weights, write_folder


@pytest.mark.slow
def test_train_upgrade_predict_and_repeat():
    write_folder("studio", digits("01", each=40))
    write_folder("store", slanted(digits("016", each=30)), flat=True)
    write_folder("new", slanted(digits("6", each=1)))
    write_folder("today", slanted(digits("016", "test", each=10)))
    trained = python(
        "-m", "apps.cida", "--source=studio", "--output_dir=runs/base", "--effort=.3", "--noreport"
    )
    assert "held-out source images" in trained.stdout
    assert all(line.endswith(" left") for line in trained.stderr.splitlines() if line)
    upgraded = python(
        *("-m", "apps.cida", "--model=runs/base", "--target=store", "--shots=new"),
        *("--test=today", "--output_dir=runs/store", "--effort=.3"),
    )
    assert "new classes (PRIV)" in upgraded.stdout
    assert "savedmodels/base/2" in upgraded.stdout
    assert list(Path("runs/store/logs").glob("events.*"))
    assert not apps.predict.main(["--model=runs/store", "--images=today", "--output=labels.csv"])
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    right = sum(Path(row["path"]).parent.name == row["label"] for row in rows) / 30
    assert list(rows[0]) == ["path", "label", "confidence", "unknown", "is_unknown"]
    assert right == json.loads(Path("runs/store/metrics.json").read_text())["test"]["after"]["all"]
    assert right > 0.85
    again = ["--flagfile", "runs/store/flags.cfg", "--output_dir=again", "--noexport", "--noreport"]
    assert apps.cida.main(again) == 0
    assert same_arrays(weights("runs/store"), weights("again"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--source=nowhere", "--source: 'nowhere' does not exist"),
        ("--source=empty", "--source: 'empty' holds no image"),
        ("--source=good --aliases=0", "OTHER=NAME"),
        ("--source=good --test=other", "--test=other has none of the classes '0', '1'"),
        ("--source=other", "needs two classes or more"),
        ("--source=good --shared_classes=0,9", "--shared_classes: --source=good has no class '9'"),
        ("--source=good --target=other --new_classes=7 --num_shots=5", "--num_shots"),
        ("--source=good --shots=twice", "one image in two classes"),
        ("--source=good --recipe=best", "--recipe must be one of"),
        ("--source=good --without=L_a2", "--without must be one of 'sketches'"),
        ("--source=good --without=whitening", "--without must be one of 'sketches'"),
        ("--source=good --target=good --threshold=0.5", "--threshold is for --method="),
        ("--source=good --target=good --method=mine.py:adapt", "'mine.py' does not exist"),
        ("--model=good --target=good --method=dann", "needs the source images"),
        ("--source=good --target=good@thin=2:50 --new_classes=7", "the classes are '0', '1'"),
        ("--source=good --seed=one", "--seed=one"),
        ("--source=good --sead=1", "Did you mean: seed"),
        ("--source=good good", "unexpected 'good'"),
        ("--source=good --export_dir=broken/bad.jpg", "--export_dir"),
        ("--model=good --target=good", "--model: 'good' holds no model"),
        ("--target=good", "either --source"),
        ("--flagfile=nowhere.cfg", "nowhere.cfg"),
        ("--flagfile=quoted.cfg", "remove the quotes"),
    ],
)
def test_bad_input_gets_one_line_before_training(flags, message, capsys):
    write_folder("good", digits("01", each=3))
    write_folder("other", digits("7", each=3))
    write_folder("twice", (digits("7", each=1)[0].repeat(2, axis=0), "ab"))
    write_folder("broken", digits("0", each=3))
    Path("broken/bad.jpg").write_text("not an image")
    Path("empty").mkdir()
    Path("quoted.cfg").write_text('--source=good\n--export_dir="served"\n')
    assert apps.cida.main([*flags.split(), "--output_dir=run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("run").exists()


def test_broken_images_are_named_together_or_skipped(base, capsys):
    write_folder("target", digits("01", each=3))
    write_folder("shots", digits("7", each=2))
    Path("target/text.jpg").write_text("not an image")
    Path("shots/7/0001.png").write_bytes(Path("shots/7/0001.png").read_bytes()[:100])
    flags = [f"--model={base}", "--target=target", "--shots=shots", "--output_dir=run"]
    assert apps.cida.main(flags) == 2
    first, *named = capsys.readouterr().err.splitlines()
    assert "2 images of --target=target and --shots=shots" in first
    assert [line.split("'")[1] for line in named] == ["target/text.jpg", "shots/7/0001.png"]
    assert not Path("run").exists()
    predictions = cidatf.predict(base, "target", skip_bad_images=True)
    assert len(predictions.paths) == 6 and "text.jpg" in capsys.readouterr().err
    Path("shots/7/0000.png").unlink()
    assert apps.cida.main([*flags, "--skip_bad_images"]) == 2
    assert "--shots=shots has no readable image" in capsys.readouterr().err


@pytest.mark.parametrize("name", COMMANDS)
def test_help_and_path_errors_import_no_tensorflow(name):
    done = python("-X", "importtime", "-m", f"apps.{name}", "--help")
    assert f"cidatf {name} --" in done.stdout
    assert "tensorflow" not in done.stderr


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout():
    ignored = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    shutil.copytree(ROOT, "checkout", ignore=ignored)
    python("-m", "build", "--wheel", "--no-isolation", "--outdir=dist", "checkout")
    shutil.rmtree("checkout")
    (wheel,) = Path("dist").glob("*.whl")
    python("-m", "venv", "--without-pip", "env")
    python("-m", "pip", "--python=env/bin/python", "install", "--no-deps", "-I", wheel)
    # The new environment borrows this one's dependencies, but not its editable install.
    (site,) = Path("env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--flagfile", ROOT / "configs" / "demo.cfg", "--effort=0.02", "--force"]
    done = subprocess.run(["env/bin/cidatf", "cida", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "all classes (ALL)" in done.stdout and Path("runs/demo/report.html").is_file()
    assert b"--shots" in subprocess.check_output(["env/bin/python", "-m", "apps.cida", "--help"])
    assert Path("savedmodels/demo/1/saved_model.pb").is_file()
