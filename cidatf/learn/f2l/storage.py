"""An F2L state as the named arrays of a model folder, and back."""

from cidatf.data.photos import loaded
from cidatf.errors import InputError
from cidatf.learn.f2l.memory import Memory
from cidatf.learn.f2l.state import State
from cidatf.model.folder import Arrays, ModelFolder, arrays_of, weights_of
from cidatf.model.model import Model
from cidatf.service.folder import ROLES


def extras_of(state: State) -> dict[str, Arrays]:
    return {
        "specialist": weights_of(state.specialist),
        "memory": {**arrays_of(state.memory), "images": loaded(state.memory.images)},
        "source": {"features": state.source_features, "labels": state.source_labels},
        "discriminator": {str(index): array for index, array in enumerate(state.discriminator)},
    }


def is_sequence(folder: ModelFolder) -> bool:
    """Whether F2L made it, or made the model that it edits."""
    return "domains" in folder.lineage.runs[-1]


def models_of(state: State) -> dict[str, Model]:
    return dict(zip(ROLES, (state.model, state.specialist), strict=True))


def domains_seen(folder: ModelFolder) -> int:
    """A CIDA model counts as one domain, the source of the sequence that starts from it."""
    return len(folder.lineage.runs[-1]["domains"]) if is_sequence(folder) else 1


def specialist_of(folder: ModelFolder) -> Model:
    if not is_sequence(folder):
        raise InputError(f"--specialist: {str(folder.path)!r} is a CIDA model, which has none")
    return folder.model(weights="specialist")


def load_state(folder: ModelFolder, precision: str = "float32") -> State:
    source, memory = folder.arrays("source"), folder.arrays("memory")
    memory["images"] = folder.architecture.space.restored(memory["images"])
    return State(
        folder.model(precision),
        folder.model(precision, "specialist"),
        Memory(**memory),
        source["features"],
        source["labels"],
        list(folder.arrays("discriminator").values()),
        domains_seen(folder),
    )
