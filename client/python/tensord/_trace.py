"""Recording a function's operators as a graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

Attributes = dict[str, bool | int | float | str | list[int]]


@dataclass
class Graph:
    inputs: list[str]
    nodes: list[tuple[str, list[str], list[str], Attributes]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def name_of(self, value: object, what: str) -> str:
        if not isinstance(value, Symbol) or value.graph is not self:
            raise TypeError(
                f"{what} must come from the traced function's arguments, by way of operators"
            )
        return value.name

    def add(self, op: str, inputs: tuple[object, ...], outputs: int, attributes: Attributes) -> Any:
        names = [f"{op} {len(self.nodes)}.{i}" for i in range(outputs)]
        self.nodes.append(
            (op, [self.name_of(x, f"each input of {op}") for x in inputs], names, attributes)
        )
        symbols = tuple(Symbol(self, name) for name in names)
        return symbols[0] if outputs == 1 else symbols


@dataclass(eq=False)
class Symbol:
    """Stands for an array while a function is traced."""

    graph: Graph = field(repr=False)
    name: str

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a traced value has no content or shape yet; only tensord's operators can take it"
        )

    __array__ = __bool__ = __len__ = __getitem__ = __eq__ = __lt__ = __gt__ = _refuse
    shape = dtype = property(_refuse)


def record(function: Callable[..., Any], arguments: int) -> Graph:
    graph = Graph([f"argument {i}" for i in range(arguments)])
    returned = function(*(Symbol(graph, name) for name in graph.inputs))
    values = returned if isinstance(returned, tuple | list) else [returned]
    graph.outputs = [graph.name_of(value, "each value returned") for value in values]
    return graph
