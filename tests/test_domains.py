"""`inspect`, `review --audit` and `drift`, domain by domain."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from PIL import Image

import apps.drift
import cidatf
from cidatf.checks.exams import Exam, shared_out
from cidatf.checks.two_sample import Exams
from cidatf.errors import InputError
from tests.support import python, rows_of, write_folder, write_rows
from tests.textures import backbone, textures

SERVED, NEW = "savedmodels/base", "=<b>june"
READ = {"quiet": True, "cache_dir": "cache"}
LEARN = READ | {"effort": 0.02, "report": False}
pytestmark = pytest.mark.usefixtures("light_exports")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A model in service that has learnt a labeled domain, and then an unlabeled one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("fleet"))
        backbone().save("own.keras")
        write_folder("plant", textures(range(3), 60))
        write_folder(NEW, textures(range(3), 70, seed=1, style=1))
        cidatf.train("plant", "runs/base", backbone="own.keras", **LEARN)
        cidatf.upgrade(SERVED, target=NEW, output_dir="runs/june", force=True, **LEARN)
    return folder


@pytest.fixture
def project(fleet):
    shutil.copytree(fleet, ".", dirs_exist_ok=True)


def domains(**options):
    found = cidatf.inspect(SERVED, quiet=True, **options)["examples"]["domains"]
    return {row["name"]: row for row in found}


def audit(label, budget=20):
    """Gives each pick `label(the model's answer)`, and returns the saved sheet."""
    sheet = cidatf.review(SERVED, output_dir="runs/audit", audit=True, budget=budget, **READ)
    saved = write_rows(
        "audit.csv", [row | {"label": label(row["guess"])} for row in rows_of(sheet)]
    )
    cidatf.evaluate(SERVED, saved, **READ)
    return saved


def test_picked_labels_do_not_bias_an_exams_accuracy():
    """All ten errors among 100 images were picked, and twenty of the others drawn at random."""
    right, picked = np.arange(30) >= 10, np.arange(30) < 10
    assert Exam(right, picked, 70).accuracy.value == pytest.approx(0.9)
    assert Exam(right[:10], picked[:10], 90).accuracy is None
    wilson = scipy.stats.binomtest(20, 30).proportion_ci(0.9, "wilson")
    assert Exam(right, np.zeros(30, bool), 70).accuracy.interval == pytest.approx(wilson, abs=1e-3)


def test_a_budget_goes_where_accuracy_is_least_known():
    def exam(right, wrong, unlabeled):
        return Exam(np.arange(right + wrong) < right, np.zeros(right + wrong, bool), unlabeled)

    exams = [exam(60, 0, 50), exam(0, 0, 50), exam(5, 5, 50), exam(0, 0, 2)]
    known, unknown, unsure, small = shared_out(30, exams)
    assert (known, small) == (0, 2) and unknown - unsure == 10 and unknown + unsure == 28
    assert shared_out(1000, exams).tolist() == [50, 50, 50, 2]


@pytest.mark.parametrize("exam_step", [6, 120], ids=["exams of 20", "exams of one"])
def test_the_two_sample_test_keeps_its_rate_and_finds_a_new_domain(exam_step):
    rng, alarms = np.random.default_rng(0), []
    domains, is_exam = np.repeat(["a", "b"], 120), np.arange(240) % exam_step == 0

    def points(names):
        """The second domain lies apart, and is three times as wide."""
        is_second = (np.asarray(names) == "b")[:, None]
        return rng.normal(10 * is_second, 1 + 2 * is_second, (len(names), 8))

    for _ in range(200):
        exams = Exams.of(points(domains), domains, is_exam)
        alarms.append(exams.place(points(["a"] * 30 + ["b"] * 70)).excess(100) > 0)
    assert np.mean(alarms) <= 0.03
    assert exams.place(points(["a"] * 30 + ["b"] * 70)).shares == {"b": 0.7, "a": 0.3}
    assert exams.place(points(["a"] * 100) - 2).excess(100) > 0.2


def test_an_audit_goes_to_the_unlabeled_domain_and_scores_every_later_model(project):
    before = domains()
    assert before["plant"]["scored"] == 18 and before[NEW]["accuracy"] is None
    assert before[NEW]["next"].startswith("cidatf review --audit")
    assert f"--domain='{NEW}'" in before[NEW]["next"]
    names = cidatf.inspect(SERVED, quiet=True)["classes"]
    wrong = dict(zip(names, np.roll(names, 1), strict=True))
    saved = audit(wrong.get)
    after = domains()
    assert (after[NEW]["accuracy"], after[NEW]["scored"], after[NEW]["labels"]) == (0, 20, 20)
    assert (
        after[NEW]["next"].startswith("cidatf review --model") and after["plant"] == before["plant"]
    )

    sure = cidatf.predict(SERVED, saved, **READ).confidences.mean()
    run = cidatf.upgrade(SERVED, target=NEW, output_dir="runs/again", force=True, **LEARN)
    scores = cidatf.predict(run, saved, **READ)
    truth = np.array([row["label"] for row in rows_of(saved)])
    assert domains()[NEW]["accuracy"] == pytest.approx(np.mean(scores.labels == truth))
    assert scores.confidences.mean() < sure - 0.2
    probe = f"import sys, cidatf; cidatf.inspect({SERVED!r}); sys.exit('tensorflow' in sys.modules)"
    assert python("-c", probe).stdout.startswith("domain ")


def test_an_audit_of_two_models_says_nothing_of_a_domains_accuracy(project):
    sheet = cidatf.review(SERVED, NEW, "runs/audit", audit=True, budget=10, **READ)
    rows = [row | {"label": row["guess"]} for row in rows_of(sheet)]
    for number, row in enumerate(rows):
        row["drawn_from"] = (
            "group 1 of 10 images (8 drawn)" if number < 8 else "group 2 of 200 images (2 drawn)"
        )
    cidatf.evaluate(SERVED, write_rows("audit.csv", rows), **READ)
    assert domains()[NEW]["labels"] == 10 and domains()[NEW]["accuracy"] is None


def test_the_page_has_each_version_and_the_list_has_every_label(project):
    audit(str)
    rows = domains(page="page.html", labels="all.csv")
    page = Path("page.html").read_text()
    assert "<b>june" not in page and page.count('class="number" style') == 2 * 2
    listed = rows_of("all.csv")
    assert len(listed) == sum(row["labels"] for row in rows.values())
    assert {row["domain"] for row in listed} == {"plant", f"'{NEW}"}
    assert Image.open(listed[0]["path"]).size
    domains(page="page.html", labels="all.csv")
    write_rows("all.csv", [listed[0] | {"label": "corrected"}])
    Path("mine.html").write_text("mine")
    for options in ({"labels": "all.csv"}, {"page": "mine.html"}):
        with pytest.raises(InputError, match="would be replaced"):
            domains(**options)


def test_drift_names_the_domain_and_inspect_shows_what_it_found(project):
    write_folder("monday", textures(range(3), 30, seed=5, style=1))
    write_folder("elsewhere", textures(range(3), 30, seed=6, style=2))
    known, new = cidatf.drift(SERVED, "monday,elsewhere", **READ)["batches"]
    assert (known["finding"], known["domain"]) == ("unchanged", NEW)
    assert "unlike_exams" in new["alarms"] and new["domain"] is None
    rows = domains()
    assert [rows[name]["drift"] for name in ("plant", NEW)] == [None, "unchanged"]
    assert rows["elsewhere"]["next"] == new["next"] and "monday" not in rows
    flags = [f"--model={SERVED}", "--images=elsewhere", "--domain=plant", "--cache_dir=cache"]
    assert apps.drift.main(flags) == 4 and domains()["plant"]["next"].endswith("--domain=plant")
    cidatf.rollback(SERVED, quiet=True)
    assert "elsewhere" not in domains()
    (again,) = cidatf.drift(SERVED, "monday", **READ)["batches"]
    assert "unlike_exams" in again["alarms"]


def test_without_a_store_these_ask_for_what_they_need(base):
    with pytest.raises(InputError, match="--images is required"):
        cidatf.review(base, output_dir="sheet", audit=True)
    with pytest.raises(InputError, match="need an example store"):
        cidatf.inspect(base, page="page.html")
