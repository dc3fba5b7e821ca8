"""Only `arrays/core/` sees an array's fields, so only it changes when they do."""

import ast
from pathlib import Path

import numweld
from numweld._native import Handle

FIELDS = {name for name in dir(Handle) if name[0] == "_" != name[1]}


def test_no_other_folder_touches_them():
    package, found = Path(numweld.__file__).parent, []
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            is_field = isinstance(node, ast.Attribute) and node.attr in FIELDS
            if is_field and getattr(node.value, "id", "") != "self":
                found.append(file.parent.relative_to(package).as_posix())
    assert set(found) == {"arrays/core"}
