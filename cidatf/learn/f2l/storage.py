"""An F2L state as the named arrays of a model folder, and back."""

from cidatf.data.photos import loaded
from cidatf.learn.f2l.memory import ImageMemory
from cidatf.learn.f2l.state import State
from cidatf.model.folder import ModelFolder
from cidatf.model.migrations import Arrays


def extras_of(state: State) -> dict[str, Arrays]:
    memory = {**vars(state.memory), "images": loaded(state.memory.images)}
    return {
        "specialist": state.specialist.predictor.arrays(),
        **({"memory": memory} if len(state.memory) else {}),
        "source": {"features": state.source_features, "labels": state.source_labels},
        "discriminator": {str(index): array for index, array in enumerate(state.discriminator)},
    }


def is_sequence(folder: ModelFolder) -> bool:
    """Whether F2L made it, or made the model that it edits, and any images of it are at hand."""
    return folder.has("specialist") and folder.has("memory") == ("memory" in folder.digests)


def domains_seen(folder: ModelFolder) -> int:
    """A CIDA model counts as one domain, the source of the sequence that starts from it."""
    return len(folder.lineage.last["domains"]) if is_sequence(folder) else 1


def load_state(folder: ModelFolder, precision: str = "float32") -> State:
    source, space = folder.arrays("source"), folder.architecture.space
    memory = ImageMemory.empty(space)
    if stored := folder.arrays("memory"):
        memory = ImageMemory(**stored | {"images": space.restored(stored["images"])})
    return State(
        folder.model(precision),
        folder.model(precision, "specialist"),
        memory,
        source["features"],
        source["labels"],
        list(folder.arrays("discriminator").values()),
        domains_seen(folder),
    )
