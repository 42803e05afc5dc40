"""Takes Keras models apart, and lays nested ones out as one flat graph."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import keras

Tensor: TypeAlias = keras.KerasTensor
# Calls an operation on its arguments, or does something in its place.
Call = Callable[..., Any]


def as_it_is(operation: keras.Operation, *args: Any, **options: Any) -> Any:
    return operation(*args, **options)


def inlined(model: keras.Model, inputs: Any, call: Call = as_it_is) -> Any:
    """A model's outputs, from a graph that holds its layers and not the models around them."""

    def run(operation: keras.Operation, *args: Any, **options: Any) -> Any:
        if has_graph(operation):
            return inlined(operation, args[0] if args else next(iter(options.values())), call)
        return call(operation, *args, **options)

    graph = getattr(model, "_functional", model)
    if graph is None:
        # A Sequential that was never given an input shape.
        for layer in model.layers:
            inputs = run(layer, inputs)
        return inputs
    arranged = keras.tree.pack_sequence_as(graph._inputs_struct, keras.tree.flatten(inputs))
    return graph._run_through_graph(
        arranged, operation_fn=lambda operation: lambda *a, **k: run(operation, *a, **k)
    )


def has_graph(operation: object) -> bool:
    return isinstance(operation, keras.Sequential) or hasattr(operation, "_run_through_graph")


def maker(tensor: Tensor) -> keras.Operation:
    return tensor._keras_history.operation


def sources(tensor: Tensor) -> list[Tensor]:
    """The tensors that it is computed from."""
    operation, call, _ = tensor._keras_history
    return list(operation._inbound_nodes[call].input_tensors)


def ancestry(*tensors: Tensor) -> Iterator[Tensor]:
    """These tensors and all that they depend on, the nearest first."""
    queue, seen = list(tensors), set(map(id, tensors))
    for tensor in queue:
        yield tensor
        for source in sources(tensor):
            if id(source) not in seen:
                seen.add(id(source))
                queue.append(source)


def flat_model(inputs: Tensor, outputs: Any, name: str) -> keras.Model:
    """Layers that came from different models may share a name, and are then numbered."""
    operations = {id(maker(t)): maker(t) for t in ancestry(*keras.tree.flatten(outputs))}
    taken: set[str] = set()
    for operation in operations.values():
        while operation.name in taken:
            operation.name += f"_{len(taken)}"
        taken.add(operation.name)
    return keras.Model(inputs, outputs, name=name)
