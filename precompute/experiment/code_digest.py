"""Digests of the code that some classes can run, by qualified name.

They are taken from the loaded bytecode, not from source files: a file may have been edited since it was imported, and
a notebook's model has none. Comments, docstrings, line breaks and unreferenced definitions do not enter them.
"""

import dis
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np

from precompute.execution.work_item import compute_digest

_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
_LAYOUT_OPERATIONS = {"NOP", "EXTENDED_ARG"}
_LOCAL_ACCESS = re.compile(r"(LOAD|STORE)_FAST")  # two accesses on one line are compiled to one instruction
_LITERALS = (type(None), type(...), int, float, complex, str, bytes, slice, range, PurePath, np.generic, np.dtype)


class CodeDigest:
    """Follows global names from `roots`, through `packages` and any module that is not installed as a library."""

    def __init__(self, roots: Iterable[type], packages: Collection[str], ignored_names: Collection[str]) -> None:
        """`ignored_names` holds names of methods, and of modules or packages."""
        self._packages, self._ignored_names = packages, ignored_names
        self._descriptions: dict[str, set[str]] = defaultdict(set)
        self._visited: dict[int, object] = {}
        self.libraries: set[str] = set()
        """The installed libraries that a user's code refers to."""
        for root in roots:
            self._describe(root, "")

    def get_digests(self) -> dict[str, str]:
        return {name: compute_digest(sorted(digests)) for name, digests in sorted(self._descriptions.items())}

    def _is_followed(self, module_name: str, referrer: str) -> bool:
        package = module_name.partition(".")[0]
        if any(f"{module_name}.".startswith(f"{name}.") for name in self._ignored_names):
            return False
        if package in self._packages:
            return True
        file = getattr(sys.modules.get(package), "__file__", None)
        if package in sys.stdlib_module_names or not file:
            return False
        if referrer.startswith("precompute."):
            return False
        if _LIBRARY_DIRECTORIES.isdisjoint(PurePath(file).parts):
            return True
        self.libraries.add(package)
        return False

    def _describe(self, value: Any, referrer: str) -> object:
        """A value whose `repr` is the same in every process. `referrer` is the module that uses `value`."""
        describe = partial(self._describe, referrer=referrer)
        match value:
            case LazyImportType():
                return describe(value.resolve())
            case _ if isinstance(value, _LITERALS):
                return repr(value)
            case np.ndarray() if not value.dtype.hasobject:
                return value.shape, str(value.dtype), compute_digest(np.asarray(value).tobytes())
            case ModuleType():
                self._is_followed(value.__name__, referrer)
                return "module"
            case type() | FunctionType():
                return self._describe_definition(value, referrer)
            case staticmethod() | classmethod():
                return describe(value.__func__)
            case property():
                return describe(value.fget)
            case cached_property():
                return describe(value.func)
            case partial():
                return describe((value.func, value.args, value.keywords))
            case tuple():
                return list(map(describe, value))
        if id(value) in self._visited:  # mutable objects may hold themselves
            return "visited"
        self._visited[id(value)] = value
        match value:
            case list():
                return describe(tuple(value))
            case set() | frozenset():
                return sorted(map(repr, map(describe, value)))
            case dict():
                return describe(tuple(value.items()))
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:
            return describe(attributes["__wrapped__"])
        is_followed = self._is_followed(type(value).__module__, referrer)
        return describe(type(value)), is_followed and describe(tuple(attributes.items()))

    def _describe_definition(self, value: type | FunctionType, referrer: str) -> str:
        if id(value) in self._visited:
            return value.__qualname__
        module = value.__module__ if isinstance(value, type) else value.__globals__.get("__name__", "")
        description: object
        if not self._is_followed(module, referrer):
            self._describe(vars(value).get("__wrapped__"), referrer)
            return value.__qualname__
        self._visited[id(value)] = value
        if isinstance(value, type):
            members = {
                name: member
                for name, member in sorted(vars(value).items())
                if name not in self._ignored_names
                and (not name.startswith(("__", "_abc_")) or isinstance(member, FunctionType))
                and not name.startswith("__annotate")
            }
            description = self._describe((value.__bases__, *members.items()), module)
        else:
            captured = [value.__defaults__, value.__kwdefaults__]
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # a variable that was never assigned
                    captured.append(cell.cell_contents)
            description = self._describe_code(value.__code__, value), self._describe(tuple(captured), module)
        self._descriptions[value.__qualname__].add(compute_digest(description))
        return value.__qualname__

    def _describe_code(self, code: CodeType, function: FunctionType) -> list[object]:
        module, steps, loaded = function.__globals__.get("__name__", ""), list[object](), None
        for instruction in _list_instructions(code):
            operation, argument = instruction.opname, instruction.argval
            parent, loaded = loaded, None
            if accesses := _LOCAL_ACCESS.findall(operation):
                steps += zip(accesses, argument if isinstance(argument, tuple) else [argument], strict=True)
                continue
            if operation == "LOAD_GLOBAL":
                loaded = function.__globals__.get(argument)
            elif operation == "LOAD_ATTR" and isinstance(parent, ModuleType):
                loaded = getattr(parent, argument, None) if self._is_followed(parent.__name__, module) else None
            loaded = loaded.resolve() if isinstance(loaded, LazyImportType) else loaded
            if instruction.jump_target is not None:
                argument = instruction.argrepr  # a label's number, not its offset
            elif isinstance(argument, CodeType):
                argument = self._describe_code(argument, function)
            elif isinstance(argument, frozenset):
                argument = sorted(map(repr, argument))
            steps.append((operation, instruction.label, argument, self._describe(loaded, module)))
        return steps


@lru_cache(maxsize=4096)
def _list_instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for instruction in dis.Bytecode(code) if instruction.opname not in _LAYOUT_OPERATIONS]
