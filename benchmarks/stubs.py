"""Takes the code out of a Python module, and leaves a stub and the module's API reference."""

import ast

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def stub(source):
    """A module with the same public names, so that its importers still load."""
    module = ast.parse(source)
    lines = [ast.unparse(node) for node in module.body if ast.unparse(node).startswith("__all__")]
    for node in public(module):
        if isinstance(node, ast.ClassDef):
            lines.append(f"class {node.name}: ...")
        else:
            lines.append(f"def {node.name}(*args, **kwargs): raise NotImplementedError")
    return "\n".join([*lines, *aliases(module), ""])


def reference(source):
    """The public signatures, each with its decorators and its docstring."""
    module = ast.parse(source)
    parts = [ast.get_docstring(module) or "", *entries(module, ""), *aliases(module)]
    return "\n\n".join(parts).strip() + "\n"


def aliases(module):
    names = {node.name for node in public(module)}
    assigned = (node for node in module.body if isinstance(node, ast.Assign))
    return [ast.unparse(node) for node in assigned if ast.unparse(node.value) in names]


def entries(parent, prefix):
    for node in public(parent):
        heading = [f"@{ast.unparse(each)}" for each in node.decorator_list]
        if isinstance(node, ast.ClassDef):
            heading.append(f"class {prefix}{node.name}({', '.join(map(ast.unparse, node.bases))})")
        else:
            heading.append(f"def {prefix}{node.name}({ast.unparse(node.args)})")
        shown = (line for line in heading if "._" not in line or not line.startswith("@"))
        yield "\n".join([*shown, ast.get_docstring(node) or ""])
        if isinstance(node, ast.ClassDef):
            yield from entries(node, f"{prefix}{node.name}.")


def public(parent):
    """The definitions with a public name, and the classes that those inherit from."""
    found, bases = [], set()
    for node in reversed(parent.body):
        if isinstance(node, DEFINITIONS) and (
            node.name[0] != "_" or node.name.endswith("__") or node.name in bases
        ):
            found.insert(0, node)
            bases.update(map(ast.unparse, getattr(node, "bases", ())))
    return found
