"""Class names and descriptions, with a stand-in for SigLIP that knows textures by number."""

import re
import zlib
from pathlib import Path

import keras
import numpy as np
import pytest

import apps.cida
import cidatf
from cidatf.data.descriptions import read_descriptions
from cidatf.features import backbones, hub, siglip
from tests.support import QUICK, model_of
from tests.textures import backbone, textures, write_textures

LEARN = QUICK | {"effort": 0.2}
STORE = textures(range(6), 12, style=1)


def vision_tower(snapshot, size):
    layers = [keras.Input((32, 32, 3)), keras.layers.Rescaling(127.5, 127.5), backbone()]
    return keras.Sequential(layers)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(siglip, "vision_tower", vision_tower)
        images, labels = textures(range(8), 3, style=2)
        features = backbones.wrapped("siglip", None, 32, None)(images[:, :32, :32]).numpy()
        means = np.stack([features[labels == c].mean(axis=0) for c in range(8)])

        def embed(text):
            if match := re.search(r"\b[0-7]\b", text):
                return means[int(match[0])] - means.mean(axis=0)
            return np.random.default_rng(zlib.crc32(text.split()[-1].encode())).normal(size=96)

        patch.setattr(siglip, "embed_texts", lambda _, texts: np.stack(list(map(embed, texts))))
        yield LEARN | {"cache_dir": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="module")
def named(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "named"
    return cidatf.train(textures(range(4), 20), folder, backbone="siglip", image_size=32, **options)


def test_a_described_class_needs_no_shot(named, options):
    Path("words.csv").write_text("label,description\n4,\n5,stripes of kind 5\n5,like 5\n")
    data = {"target": STORE[0], "descriptions": "words.csv", "test": STORE}
    run = cidatf.upgrade(named, output_dir="run", **data, **options)
    assert run.metrics["new_classes"] == ["4", "5"] and run.metrics["test"]["after"]["all"] > 0.95
    Path("words.csv").write_text("label,description\n4,like 5\n5,like 4\n")
    with pytest.raises(cidatf.InputError, match="other flags or data"):
        cidatf.upgrade(named, output_dir="run", **data, **options)


def test_a_first_model_from_no_labeled_image(options):
    words = {f"kind {n}": f"like {n}" for n in range(6)}
    test = STORE[0], [f"kind {n}" for n in STORE[1]]
    data = {"target": STORE[0], "descriptions": words, "test": test, "image_size": 32}
    run = cidatf.upgrade(output_dir="run", **data, **options)
    assert run.metrics["test"]["after"]["all"] > 0.95


def test_a_described_class_that_the_target_lacks_takes_no_images(named, options):
    data = {"target": STORE[0][:48], "descriptions": {"7": ""}, "test": STORE}
    run = cidatf.upgrade(named, output_dir="run", **data, **options)
    assert run.metrics["test"]["after"]["all"] > 0.95


def test_wrong_names_do_no_harm(named, options):
    shuffled = {n: f"like {(n + 1) % 6}" for n in range(6)}
    meaningless = {n: f"c{n}" for n in range(6)}
    for name, words in (("shuffled", shuffled), ("meaningless", meaningless)):
        data = {"target": STORE, "new_classes": "4,5", "descriptions": words}
        run = cidatf.upgrade(named, output_dir=name, **data, **options)
        assert run.metrics["test"]["after"]["all"] > 0.95


def test_a_model_keeps_its_names_and_goes_on_without_the_text_model(named, monkeypatch, capsys):
    def offline(snapshot, texts):
        raise cidatf.InputError("offline")

    monkeypatch.setattr(siglip, "embed_texts", offline)
    followed = cidatf.follow(named, targets=[STORE[0][:48]], output_dir="f2l", **LEARN)
    np.testing.assert_array_equal(*(model_of(run).memory.texts for run in (followed, named)))
    run = cidatf.upgrade(followed, target=STORE, new_classes="4,5", output_dir="run", **LEARN)
    assert "without the meaning of the new class names" in capsys.readouterr().err
    assert run.metrics["test"]["after"]["all"] > 0.95
    with pytest.raises(cidatf.InputError, match="--descriptions: offline"):
        cidatf.upgrade(named, descriptions={"6": ""}, output_dir="other", **LEARN)


def test_the_text_model_is_of_the_revision_that_the_model_stores(named, monkeypatch):
    asked, (repository, pinned) = [], vars(hub.Snapshot.of("siglip")).values()

    def embed(snapshot, texts):
        asked.append(snapshot)
        return np.ones((len(texts), 96))

    monkeypatch.setattr(siglip, "embed_texts", embed)
    monkeypatch.setitem(hub.REVISIONS, repository, "a later one")
    cidatf.upgrade(named, descriptions={"6": ""}, output_dir="run", **LEARN)
    assert asked == [hub.Snapshot(repository, pinned)]
    assert model_of("run").classifier.architecture.backbone.revision == pinned


def test_discovery_suggests_names(named, options, capsys):
    words = {f"<{n}>": f"like {n}" for n in range(8)}
    groups = cidatf.discover(
        named, STORE[0], "found", descriptions=words, cache_dir=options["cache_dir"]
    )
    said, page = capsys.readouterr().out, Path("found/groups.html").read_text()
    assert len(groups) == 2
    for group, members in groups.items():
        label = STORE[1][int(members[0].split("#")[1])]
        assert f"{group} may be '<{label}>'" in said and f"&lt;{label}&gt;" in page


def test_a_backbone_that_reads_no_text_says_what_to_do(photo_base, capsys):
    write_textures("store", *STORE)
    Path("words.csv").write_text("4,like 4")
    flags = [f"--model={photo_base}", "--target=store", "--descriptions=words.csv"]
    assert apps.cida.main([*flags, "--output_dir=run"]) == 2
    assert "--backbone=siglip" in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    "text",
    [
        'label,description\ncat,"small, furry"\ncat,a pet\nsea_lion,\n',
        "My classes\n\nDescription;Class\nsmall, furry;cat\n;\na pet ; cat\n;sea_lion\n",
        "LABEL\tText\r\ncat\tsmall, furry\r\n# a note\r\ncat\ta pet\r\nsea_lion\r\n",
        "cat,small, furry\ncat,a pet\nsea_lion,sea lion",
        "cat|small, furry\ncat|a pet\nsea_lion|sea lion",
    ],
)
def test_descriptions_as_users_write_them(text):
    Path("words.csv").write_text(text, encoding="utf-8-sig", newline="")
    expected = {"cat": ["small, furry", "a pet"], "sea_lion": ["sea lion"]}
    assert read_descriptions("words.csv", None) == expected


@pytest.mark.parametrize("header", ["", "Label\n"])
def test_a_list_of_names_describes_each_by_itself(header):
    Path("words.txt").write_text(f"{header}cat\nSeaLion\n")
    assert read_descriptions("words.txt", None) == {"cat": ["cat"], "SeaLion": ["Sea Lion"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected rows"),
        ("My classes\ncat,furry", "line 2: only some lines have a description"),
        ("label,description\n,furry", "line 2 has no label"),
        ('label,description\ncat,"furry\ndog,loud', "unexpected end"),
    ],
)
def test_unclear_descriptions_are_refused(text, message):
    Path("words.csv").write_text(text)
    with pytest.raises(cidatf.InputError, match=message):
        read_descriptions("words.csv", None)
