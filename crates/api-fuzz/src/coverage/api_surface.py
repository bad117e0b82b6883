"""Lists the public table methods of the imported pylance, and their parameters."""

import inspect
import sys
from collections.abc import Callable, Iterator

import lance

CLASS_NAMES = ["LanceDataset", "LanceFragment", "MergeInsertBuilder", "DatasetOptimizer", "Tags", "Branches"]


def list_methods() -> Iterator[tuple[str, object, str]]:
    """Yield the qualified name of each method, the object that has it, and its attribute name."""
    # The function `lance.dataset` hides the module of that name.
    module = sys.modules["lance.dataset"]
    for class_name in CLASS_NAMES:
        owner = getattr(module, class_name, None)
        for name in dir(owner):
            if not name.startswith("_") and callable(getattr(owner, name)):
                yield f"{class_name}.{name}", owner, name
    for name in ["dataset", "write_dataset"]:
        yield name, lance, name


def list_parameters(function: Callable[..., object]) -> list[str]:
    """Return the names of the parameters, without the receiver and `**kwargs`."""
    parameters = inspect.signature(function).parameters.values()
    return [it.name for it in parameters if it.name != "self" and it.kind != it.VAR_KEYWORD]


def list_api() -> dict[str, list[str]]:
    """Return the parameters of each method."""
    return {qualified_name: list_parameters(getattr(owner, name)) for qualified_name, owner, name in list_methods()}
