"""The gate's test, and a table of cases for `decide`. No model is needed."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from scipy.stats import binomtest

from cidatf.checks.answers import AT_RANDOM, Answers
from cidatf.checks.claims import MEMORY, Terms, claims_of
from cidatf.checks.decision import decide, questions, unattended
from cidatf.checks.tally import HOLDS, OPEN, REFUTED, Tally, e_value, most_count, most_share
from cidatf.recipes import GATE

EARLIER, TEST = {"is_new": False, "domains": "plant"}, {"is_sampled": False}
SHEET = {"drawn": AT_RANDOM}


def rows(count, before, after, label="", **more):
    return Answers.of(before=[before] * count, after=after, labels=label, **more)


def table(*parts):
    whole = Answers.of()
    for part in parts:
        whole = whole.joined(part)
    return dataclasses.replace(whole, marks=np.arange(len(whole)).astype(str).astype(object))


def decision(answers, **terms):
    return decide(claims_of(answers, Terms(**terms)), answers)


def parts(count, label, before, after, **more):
    """Of a line whose two models name every part alike, and stop it or not."""
    return rows(count, label, label, label, stopped_before=before, stopped_after=after, **more)


KEPT = rows(60, "a", "a"), rows(60, "b", "b")
CASES = {
    "nothing changes": (HOLDS, KEPT, {}),
    "too little changes to matter": (HOLDS, (*KEPT, rows(3, "a", "b")), {}),
    "no image at all": (OPEN, (), {}),
    "steel: two classes swap, and no label shows it": (
        OPEN,
        (rows(40, "a", "b"), rows(40, "b", "a"), *KEPT),
        {},
    ),
    "four wins on the sheet": (
        HOLDS,
        (*KEPT, rows(30, "a", "b"), rows(4, "a", "b", "b", **SHEET)),
        {},
    ),
    "three wins on the sheet": (
        OPEN,
        (*KEPT, rows(30, "a", "b"), rows(3, "a", "b", "b", **SHEET)),
        {},
    ),
    "four wins and a skipped row": (
        OPEN,
        (
            *KEPT,
            rows(30, "a", "b"),
            rows(4, "a", "b", "b", **SHEET),
            rows(1, "a", "b", is_skipped=True, **SHEET),
        ),
        {},
    ),
    "meters: an earlier site changes, and has no labels": (
        OPEN,
        (*KEPT, rows(20, "a", "b", **EARLIER), rows(20, "a", "a", **EARLIER)),
        {},
    ),
    "meters: its exam shows the loss": (
        REFUTED,
        (*KEPT, rows(20, "a", "b", "a", **EARLIER), rows(30, "a", "a", "a", **EARLIER)),
        {},
    ),
    "blood: an exam of eight images loses one": (
        HOLDS,
        (*KEPT, rows(1, "a", "b", "a", **EARLIER), rows(7, "a", "a", "a", **EARLIER)),
        {},
    ),
    "blood: it loses two": (
        OPEN,
        (*KEPT, rows(2, "a", "b", "a", **EARLIER), rows(6, "a", "a", "a", **EARLIER)),
        {},
    ),
    "shots filled down, and a test that is mostly of the new class": (
        OPEN,
        (
            *(rows(40, name, "new") for name in "abcde"),
            *(rows(1, name, "new", name, **TEST) for name in "abcde"),
            rows(12, "a", "new", "new", **TEST),
        ),
        {},
    ),
    "labels of the new class alone": (
        OPEN,
        (*KEPT, rows(50, "a", "new"), rows(30, "b", "a"), rows(12, "a", "new", "new", **TEST)),
        {},
    ),
    "a test of the new class hides a loss on the known ones": (
        REFUTED,
        (
            rows(120, "a", "a", "a", **TEST),
            rows(80, "a", "new", "a", **TEST),
            rows(120, "a", "new", "new", **TEST),
        ),
        {"known": ["a"]},
    ),
    "a rare class is given a new name, and the sheet stands at 7 to 1": (
        OPEN,
        (
            rows(400, "a", "a"),
            rows(200, "a", "new"),
            rows(7, "a", "new", "new", **SHEET),
            rows(4, "rare", "rare"),
            rows(41, "rare", "new"),
            rows(1, "rare", "new", "rare", **SHEET),
        ),
        {},
    ),
    "4 to 0 after a loss on 526 test images": (
        REFUTED,
        (
            rows(376, "a", "a", "a", **TEST),
            rows(120, "a", "b", "a", **TEST),
            rows(30, "a", "b", "b", **TEST),
            rows(100, "a", "b"),
            rows(4, "a", "b", "b", **SHEET),
        ),
        {},
    ),
    "the sheet that came before a rollback": (
        OPEN,
        (*KEPT, rows(30, "a", "b"), rows(9, "a", "b", "b", is_spent=True, **SHEET)),
        {"was_withdrawn": True},
    ),
    "new labels after a rollback": (
        HOLDS,
        (*KEPT, rows(30, "a", "b"), rows(4, "a", "b", "b", **SHEET)),
        {"was_withdrawn": True},
    ),
    "a collapsed model that changes nothing": (OPEN, KEPT, {"must_gain": True}),
    "a student of a held teacher, against the last cleared model": (
        OPEN,
        (*KEPT, rows(50, "a", "b")),
        {"margin": 0.03},
    ),
    "38 images and no changed answer bound nothing": (
        OPEN,
        (rows(38, "a", "a"),),
        {"margin": 0.03},
    ),
    "120 images and no changed answer": (HOLDS, KEPT, {"margin": 0.03}),
    "a student that no image shows to know a class": (
        OPEN,
        KEPT,
        {"margin": 0.03, "class_names": "abc"},
    ),
    "45 of 56 good parts are stopped, against 5, for a few more defects": (
        REFUTED,
        (
            parts(5, "ok", True, True),
            parts(40, "ok", False, True),
            parts(11, "ok", False, False),
            parts(54, "bad", True, True),
            parts(6, "bad", False, True),
        ),
        {"good": "ok", "recall": 0.95},
    ),
    "the promise is kept at no cost": (
        HOLDS,
        (parts(56, "ok", False, False), parts(60, "bad", True, True, sets_point=True)),
        {"good": "ok", "recall": 0.95},
    ),
    "defects that set the threshold do not make up for fresh ones that escape": (
        REFUTED,
        (
            parts(56, "ok", False, False),
            parts(60, "bad", False, True, sets_point=True),
            parts(12, "bad", True, False),
        ),
        {"good": "ok", "recall": 0.95},
    ),
    "the decisions stay, and the defects get wrong names": (
        REFUTED,
        (
            parts(56, "ok", False, False),
            rows(20, "dent", "spot", "dent", stopped_before=True, stopped_after=True),
        ),
        {"good": "ok"},
    ),
    "a class of the replay memory is lost": (
        OPEN,
        (*KEPT, rows(40, "c", "a", is_new=False, domains=MEMORY, is_sampled=False)),
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_case(case):
    status, given, terms = CASES[case]
    assert decision(table(*given), **terms).status == status


def test_a_site_that_is_gone_is_the_only_obstacle_at_80_to_1():
    new = *KEPT, rows(80, "x", "b", "b", **SHEET), rows(1, "a", "b", "a", **SHEET)
    gone = rows(9, "a", "b", "a", **EARLIER), rows(40, "a", "a", "a", **EARLIER)
    assert [claim.domain for claim, _ in decision(table(*new, *gone)).obstacles()] == ["plant"]
    assert decision(table(*new)).status == HOLDS


def test_unattended_waives_open_claims_of_the_new_domain_and_few_changes_elsewhere():
    changed = *KEPT, rows(40, "a", "b")
    few = rows(3, "a", "b", **EARLIER), rows(45, "a", "a", **EARLIER)
    assert decision(table(*KEPT, *few)).status == OPEN
    assert not decision(table(*changed, *few)).obstacles(unattended)
    for more in rows(20, "a", "b", **EARLIER), rows(9, "a", "b", "a", **SHEET):
        assert decision(table(*changed, more)).obstacles(unattended)
    assert decision(table(*changed), was_withdrawn=True).obstacles(unattended)


def test_a_sheet_asks_early_about_a_rare_class_and_an_earlier_domain():
    answers = table(
        rows(900, "a", "a"),
        rows(600, "a", "new"),
        rows(20, "rare", "new"),
        rows(5, "a", "b", **EARLIER),
        rows(30, "a", "a", **EARLIER),
    )
    first = answers.take(np.array([*questions(decision(answers), answers.is_askable)][:15]))
    assert (first.before != first.after).all()
    assert np.sum(first.before == "rare") >= 3 and np.sum(~first.is_new) >= 2


def test_rows_that_were_drawn_for_a_class_do_not_speak_for_the_domain():
    answers = table(*KEPT, rows(60, "a", "b"), rows(20, "c", "b"))
    (title,) = (c.title for c in claims_of(answers, Terms()) if c.title.startswith("'c'"))
    found = decision(answers.updated(answers.marks[-9:], labels="b", drawn=title))
    assert [claim.domain for claim, _ in found.obstacles()] == [""]


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_e_value_is_its_integral(wins, losses):
    area, _ = integrate.quad(lambda p: 2 * (2 * p) ** wins * (2 - 2 * p) ** losses, 0.5, 1)
    assert e_value(wins, losses) == pytest.approx(area, rel=1e-4)


@pytest.mark.parametrize(("wins", "losses", "ties", "bar"), [(3, 4, 90, -0.03), (9, 2, 4, 0.3)])
def test_the_e_value_with_a_margin_is_its_integral(wins, losses, ties, bar):
    def wealth(stake):
        return np.prod((1 + stake * (np.array([1, -1, 0]) - bar)) ** [wins, losses, ties])

    expected = (1 + bar) * integrate.quad(wealth, 0, 1 / (1 + bar))[0]
    assert e_value(wins, losses, ties, bar) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("count", "images"), [(0, 38), (3, 200), (20, 1000)])
def test_the_bounds_are_those_of_clopper_and_pearson(count, images):
    high = binomtest(count, images).proportion_ci(1 - 2 * GATE.risk).high
    assert most_share(count, images) == pytest.approx(high)
    assert [most_count(high + step, images) for step in (-1e-6, 1e-6)] == [count - 1, count]


def fewest_wins(losses):
    tallies = (Tally(99, 0, wins=wins, losses=losses, must_gain=True) for wins in range(999))
    return next(each.wins for each in tallies if each.status == HOLDS)


@pytest.mark.parametrize(("chance", "most"), [(0.5, 1 / GATE.evidence), (0.3, 0.03)])
def test_looking_after_every_label_seldom_promotes_a_model_that_is_no_better(chance, most):
    wins = (np.random.default_rng(0).random((4000, 40)) < chance).cumsum(axis=1)
    needed = np.array([*map(fewest_wins, range(41))])
    assert 0 < (wins >= needed[np.arange(1, 41) - wins]).any(axis=1).mean() < most
    assert needed[:4].tolist() == [4, 7, 9, 11]


@pytest.mark.parametrize(("odds", "status", "least", "most"), [
    ((0.3, 0.5, 0.2), HOLDS, 0, 0.25), ((0.3, 0.5, 0.2), REFUTED, 0, 0.25),
    ((0.5, 0.3, 0.2), HOLDS, 0.9, 1), ((0.1, 0.7, 0.2), REFUTED, 0.9, 1),
])  # fmt: skip
def test_looking_often_seldom_errs_at_the_margin_and_decides_away_from_it(
    odds, status, least, most
):
    draws = np.random.default_rng(0).multinomial(5, odds, (80, 24)).cumsum(axis=1).tolist()
    seen = [[Tally(999, 200, 0.2, *counts).status for counts in run] for run in draws]
    assert least <= np.mean([status in run for run in seen]) <= most


@given(st.integers(0, 20), st.integers(0, 20))
def test_skipping_never_decides_and_the_labels_needed_can_do(wins, losses):
    whole = Tally(99, 0, wins=wins, losses=losses, unlabeled=90, must_gain=True)
    assert dataclasses.replace(whole, losses=0, skipped=losses).status in (whole.status, OPEN)
    if whole.status == OPEN:
        assert wins + whole.labels_needed == fewest_wins(losses)
