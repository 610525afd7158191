"""Prints the public names of the package gaggle in a given folder, and how each function may be called."""

import dataclasses
import importlib
import inspect
import sys
import typing
from collections.abc import Callable


def describe_call(name: str, function: Callable[..., object]) -> None:
    parameters = inspect.signature(function).parameters.values()
    required = []
    for place, p in enumerate(parameters):
        default = "" if p.default is p.empty else f"={p.default!r}"
        if p.kind == p.VAR_POSITIONAL:
            print(f"{name} takes any number of arguments from {place}")
        elif p.kind == p.VAR_KEYWORD:
            print(f"{name} takes any keyword")
        elif p.kind == p.KEYWORD_ONLY:
            print(f"{name} takes the keyword {p.name}{default}")
        else:
            print(f"{name} takes as argument {place} {p.name}{default}")
        if not default and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            required.append(p.name)
    print(f"{name} requires ({', '.join(required)})")


def describe_class(name: str, cls: type) -> None:
    print(f"{name} is a class")
    if issubclass(cls, BaseException):
        for base in cls.__mro__[1:-1]:
            print(f"{name} is caught as {base.__name__}")
        return
    if dataclasses.is_dataclass(cls):  # the other classes are not for users to construct
        describe_call(name, cls)
    for attribute, member in inspect.getmembers(cls):
        if attribute.startswith("_") and attribute not in ("__enter__", "__exit__"):
            continue
        if inspect.isfunction(member):
            describe_call(f"{name}.{attribute}", member)
        else:
            print(f"{name}.{attribute} is an attribute")


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    gaggle = importlib.import_module("gaggle")
    for name in gaggle.__all__:
        value = getattr(gaggle, name)
        if inspect.isclass(value):
            describe_class(name, value)
        elif inspect.isfunction(value):
            describe_call(name, value)
        elif typing.get_origin(value) is typing.Literal:
            for choice in typing.get_args(value):
                print(f"{name} may be {choice!r}")
        else:
            print(f"{name} is {value!r}")

    importlib.import_module("gaggle.torch")
    if "gaggle" in importlib.import_module("torch.distributed").Backend.backend_list:
        print("gaggle.torch registers the backend gaggle")


main()
