import ast
import graphlib
from pathlib import Path

import fastroc.inputs


def test_no_module_imports_itself_through_others():
    folder = Path(fastroc.inputs.__file__).parent
    imports = {}
    for path in folder.rglob("*.py"):
        statements = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        modules = {node.module for node in statements}
        members = {f"{node.module}.{alias.name}" for node in statements for alias in node.names}
        imports[".".join(path.relative_to(folder.parents[1]).with_suffix("").parts)] = modules | members
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises on a circle
    assert order.index("fastroc.inputs.batch") < order.index("fastroc.inputs.source")
