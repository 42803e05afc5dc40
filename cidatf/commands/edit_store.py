"""The part of `edit` that changes the example store: it retires, deletes and takes back."""

from pathlib import Path

from cidatf.checks.scores import predicted_names
from cidatf.commands.keeper import Keeper
from cidatf.commands.opening import Opened
from cidatf.config.learning import EditConfig
from cidatf.data.names import class_name
from cidatf.errors import InputError
from cidatf.examples import editing
from cidatf.examples.recall import all_images
from cidatf.examples.store import Contents
from cidatf.features.preparation import Preparer


def edit_store(config: EditConfig, opened: Opened) -> None:
    """All changes take effect together, or none does. Classes have the names of `opened`."""
    store, lineage = Keeper.of_model(config, opened).store, opened.folder.lineage
    if store is None or not store.exists:
        raise InputError("--model has no example store; --examples_dir names one that has moved")
    with store.opened(lineage.id) as contents:
        files = (Path(config.data_dir or "", name).expanduser() for name in config.withdraw)
        lines = [editing.withdraw(contents, file) for file in files]
        answers = _answers(config, opened, contents) if config.delete_class else {}
        for name in map(class_name, config.delete_class):
            guessed = [image for image, answer in answers.items() if answer == name]
            lines.append(editing.delete_class(contents, name, lineage, guessed))
        lines += [editing.retire_domain(contents, name) for name in config.retire_domain]
        lines += [editing.delete_domain(contents, name) for name in config.delete_domain]
    if not config.quiet:
        print(*lines, "Service  What a model has learnt from them stays in that model.", sep="\n")


def _answers(config: EditConfig, opened: Opened, contents: Contents) -> dict[str, str]:
    """The model's class for each stored image, since most of them have no label."""
    classifier = opened.folder.predictor().classifier
    (images,) = Preparer(classifier.space, config)(all_images(contents) or None)
    if not images:
        return {}
    return dict(zip(images.ids, predicted_names(classifier, images.images), strict=True))
