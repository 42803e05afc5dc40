"""`discover`: one typical image of each unknown group, ready to be named."""

from pathlib import Path

from cidatf import recipes
from cidatf.commands.monitor import Progress
from cidatf.commands.opening import open_to_look
from cidatf.commands.picks_folder import PicksFolder
from cidatf.commands.sampling import distinct_sample
from cidatf.config.using import DiscoverConfig
from cidatf.data.domain import Domain
from cidatf.learn.inputs.class_texts import class_texts, given_descriptions, require_text
from cidatf.learn.labeling.discovery import Group
from cidatf.learn.labeling.names import name_logits
from cidatf.learn.learners import learner_of
from cidatf.learn.training.stages import Session
from cidatf.model import reading
from cidatf.model.folder import ModelFolder
from cidatf.reports.commands import command, place_of
from cidatf.reports.pages import thumbnails
from cidatf.reports.templating import render
from cidatf.storage.atomic import write_json, write_text

_FEWEST_IMAGES = 10
_SHEET = 23


def run_discover(config: DiscoverConfig) -> dict[str, list[str]]:
    output = PicksFolder(Path(config.output_dir))
    model = open_to_look(config.model, config.pixel_range).folder
    listed = reading.read(config, "images", config.images, model.architecture, labeled=False)
    described, texts = given_descriptions(config, model.architecture.class_names), None
    if described:
        require_text(model.architecture, "--descriptions")
        texts = class_texts(config, model.architecture, list(described), described)
    output.require_free(config.overwrite, listed.images)
    augment = model.architecture.augmenting(["auto"])
    session = Session(config.seed, config.effort, augment=augment, monitor=Progress(config.quiet))
    bounds = _FEWEST_IMAGES, recipes.DISCOVERY.most_images
    images = distinct_sample(config, listed, model.architecture.space, *bounds)
    learner = learner_of(model.architecture)
    found = learner.unknown_groups(model.model(), images.images, config.groups, session)
    groups = {f"group_{number:02}": group for number, group in enumerate(found, start=1)}
    output.write({name: images.pictures[group.rows[0]] for name, group in groups.items()})
    members = {name: images.ids[group.rows].tolist() for name, group in groups.items()}
    write_json(output.members, members)
    suggested = {}
    if texts is not None:
        logits = name_logits(images.images, texts)
        for name, group in groups.items():
            suggested[name] = list(described)[logits[group.rows].mean(axis=0).argmax()]
            session.monitor.say(f"{name} may be {suggested[name]!r}.")
    place = place_of(config.images, config.data_dir)
    if groups:
        step = command(
            "cida", model=config.model, target=place, shots=output.shots, output_dir="NEW_RUN"
        )
        advice = f"Rename the folders in {output.shots} to their classes, or delete them."
    else:
        step = command("review", model=config.model, images=place, output_dir="SHEET")
        advice = (
            "A new class that resembles a known one can hide in it, and a few labels show that."
        )
    write_text(output.page, _page(groups, suggested, images, model, output.shots, step))
    session.monitor.say(
        f"{len(groups)} groups hold {sum(map(len, members.values())):,} of {len(images):,} images. "
        f"See {output.page}.\n{advice} Then:\n  {step}"
    )
    return members


def _page(
    groups: dict[str, Group],
    suggested: dict[str, str],
    images: Domain,
    model: ModelFolder,
    shots: Path,
    step: str,
) -> str:
    sheets = [
        {
            "name": name,
            "suggested": suggested.get(name),
            "count": len(group.rows),
            "nearest": model.architecture.class_names[group.nearest_class],
            # From the most typical to the least, so that a mixed group shows.
            "images": thumbnails(images, group.rows[:: -(-len(group.rows) // _SHEET)], 96),
        }
        for name, group in groups.items()
    ]
    return render("groups", title="Images of no known class", groups=sheets, shots=shots, next=step)
