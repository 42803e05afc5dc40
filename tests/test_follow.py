import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import apps.export
import apps.f2l
import apps.predict
import cidatf
from tests.support import QUICK, digits, same_arrays, weights, write_folder

SMALL = QUICK | {"backbone": "small"}
MANNERS = {name: value for name, value in QUICK.items() if name != "effort"}


def turned(degrees, split="train", classes="0234", each=None):
    images, labels = digits(classes, split, each)
    pictures = [
        Image.fromarray(i[..., 0]).rotate(degrees, Image.Resampling.BILINEAR) for i in images
    ]
    return np.stack(pictures), labels


ANGLES = (30, 60, 90)
TARGETS = [turned(angle)[0] for angle in ANGLES]
TESTS = [turned(angle, "test") for angle in (0, *ANGLES)]
FEW = [target[::8] for target in TARGETS]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("f2l") / "source"
    options = {"memory_size": 300, "alignment": "mutual_information", **(SMALL | {"effort": 0.3})}
    return cidatf.follow(source=turned(0), output_dir=folder, **options).output_dir


def follow(source, name, **options):
    return cidatf.follow(source, output_dir=name, **MANNERS, **options).metrics


@pytest.mark.slow
def test_the_specialist_forgets_and_the_generalist_does_not(source):
    options = {"targets": TARGETS, "tests": TESTS}
    scores = follow(source, "f2l", **options)["test"]
    unadapted = follow(source, "source_only", method="source_only", **options)["test"]
    assert unadapted["generalist"]["ALA"] < 0.8
    assert scores["specialist"]["APA"] > 0.9
    assert scores["specialist"]["matrix"][-1][0] < 0.8
    assert scores["generalist"]["ALA"] > 0.9
    for role in ("generalist", "specialist"):
        labels = cidatf.predict("f2l", TESTS[0][0], specialist=role == "specialist").labels
        assert np.mean(labels == TESTS[0][1]) == scores[role]["matrix"][-1][0]


@pytest.mark.parametrize(
    "flags",
    [
        "--backbone=small --alignment=mutual_information --memory_size=30 --memory_cap=70 --seed=3",
        "--recipe=paper",
        "--backbone=small --method=grcl",
    ],
)
@pytest.mark.slow
def test_domains_arriving_later_give_what_one_run_gives(flags):
    write_folder("d0", turned(0, each=15))
    for index, images in enumerate(FEW[:2], start=1):
        np.save(f"d{index}.npy", images)
    for index, (images, labels) in enumerate(TESTS[:3]):
        np.savez(f"t{index}.npz", x=images, y=labels.astype(int))
    manners = ["--noexport", "--noreport", "--force"]
    first = [*flags.split(), "--source=d0", "--effort=0.02", *manners]
    tests = "--tests=t0.npz,t1.npz,t2.npz"
    assert not apps.f2l.main([*first, "--targets=d1.npy,d2.npy", tests, "--output_dir=whole"])
    assert not apps.f2l.main([*first, "--targets=d1.npy", tests[:-7], "--output_dir=early"])
    later = ["--model=early", "--targets=d2.npy", tests, "--output_dir=late", *manners]
    Path("d1.npy").unlink()
    if "grcl" in flags:
        assert apps.f2l.main(later) == 2
        later.append("--source=d0")
    else:
        shutil.rmtree("d0")
    assert not apps.f2l.main(later)
    for part in ("weights", "specialist", "memory", "discriminator", "prototypes", "sketches"):
        assert same_arrays(weights("whole", part), weights("late", part)), part
    assert not same_arrays(weights("early"), weights("late"))
    assert bool(weights("late", "discriminator")) == ("paper" in flags)
    whole, late = (json.loads(Path(run, "metrics.json").read_text()) for run in ("whole", "late"))
    for score in ("APA", "ALA", "AHA", "ADiA"):
        assert whole["test"]["generalist"][score] == late["test"]["generalist"][score] is not None
    assert "cap" not in flags or late["memory_images"] == 70


@pytest.mark.parametrize("alignment", ["adda", "mutual_information"])
@pytest.mark.slow
def test_bobu_is_the_specialist_at_lambda_zero_only(source, alignment):
    options = {"targets": FEW[:1], "alignment": alignment, "effort": 0.03}
    follow(source, "specialist", method="specialist", **options)
    follow(source, "zero", method="bobu", bobu_lambda=0, **options)
    follow(source, "large", method="bobu", bobu_lambda=10, **options)
    assert same_arrays(weights("specialist"), weights("zero"))
    assert not same_arrays(weights("specialist"), weights("large"))


@pytest.mark.parametrize("alignment", ["mmd", "coral"])
@pytest.mark.slow
def test_a_discrepancy_falls_and_the_head_stays_frozen(source, alignment):
    options = {"method": "specialist", "alignment": alignment, "effort": 0.3}
    (history,) = follow(source, "run", targets=TARGETS[1:2], **options)["losses"].values()
    assert history[-1][alignment] < history[0][alignment]
    before, after = (cidatf.load(run).classifier.weights() for run in (source, "run"))
    assert {n for n in before if (before[n] == after[n]).all()} == {
        n for n in before if "level" in n
    }


@pytest.mark.slow
def test_the_specialist_can_start_from_the_generalist(source):
    follow(source, "first", targets=FEW[:1], effort=0.02)
    frozen = {"targets": FEW[1:2], "learning_rate": 1e-9}
    for role, part in (("specialist", "specialist"), ("generalist", "weights")):
        follow("first", role, specialist_init=role, **frozen)
        started, expected = weights(role, "specialist"), weights("first", part)
        np.testing.assert_allclose(started["conv0.kernel"], expected["conv0.kernel"], atol=1e-6)


@pytest.mark.slow
def test_only_supervised_methods_read_target_labels(source):
    images, labels = turned(0, "test")
    rotated = np.roll(labels, len(labels) // 2)
    for name, given in (("true", labels), ("wrong", rotated)):
        follow(source, name, targets=[(images, given)], effort=0.02)
    assert same_arrays(weights("true"), weights("wrong"))
    for method in ("supervised_specialist", "supervised_generalist"):
        metrics = follow(source, method, targets=[turned(90)], tests=TESTS[3:], method=method)
        assert metrics["method"] == method
        assert metrics["test"]["generalist"]["matrix"][1][1] > 0.9
    with pytest.raises(cidatf.InputError, match="needs a label"):
        follow(source, "none", targets=[images], method="supervised_specialist")


@pytest.mark.slow
def test_f2l_and_cida_take_each_others_models(base):
    follow(base, "f2l", targets=[turned(30, classes="012")[0]], effort=0.3)
    target, shots = turned(30, classes="0126"), turned(30, classes="6", each=1)
    options = QUICK | {"effort": 0.4}
    cidatf.upgrade("f2l", target=target[0], shots=shots, output_dir="cida", **options)
    for angle, classes in ((0, "012"), (30, "0126")):
        images, labels = turned(angle, "test", classes)
        assert np.mean(cidatf.predict("cida", images).labels == labels) > 0.9


@pytest.mark.slow
def test_a_run_exports_once_and_can_be_exported_again(source, capsys):
    cidatf.follow(source, targets=FEW[:2], output_dir="run", **QUICK | {"export": True})
    assert not apps.export.main(["--model=run", "--force"])
    assert "savedmodels/source/specialist/2" in capsys.readouterr().out
    for role in ("generalist", "specialist"):
        assert sorted(p.name for p in Path("savedmodels/source", role).iterdir()) == list("12")


def test_tests_must_match_the_domains(source):
    with pytest.raises(cidatf.InputError, match="--tests names 1 sets: give 3"):
        follow(source, "run", targets=FEW[:2], tests=TESTS[:1])
