"""`%%numweld`: run a cell under the profiler, or compare it with NumPy."""

import ast
import math
from collections.abc import Callable
from typing import Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.magic import output_can_be_silenced
from IPython.display import display

from numweld.control.profiling import SampledProfile
from numweld.control.waiting import synchronize
from numweld.scripts.cell_comparison import compare_cell


def cell_magic(shell: Any, unload: Callable[[], None]) -> Callable[[str, str], Any]:
    """`unload` makes `import numpy` mean NumPy again."""

    def numweld(line: str, cell: str) -> Any:
        """Show where the cell's time goes. With --compare, check its results and its time against NumPy's instead."""
        options = magic_arguments.parse_argstring(numweld, line)
        if not all(0 <= tolerance < math.inf for tolerance in (options.rtol, options.atol)):
            raise UsageError("--rtol and --atol are numbers, 0 or more")
        run, names = _compiled(shell, cell)
        synchronize()
        if options.compare:
            return compare_cell(run, names, shell.user_ns, unload, options.rtol, options.atol)
        with SampledProfile() as seen:
            value = run()
        display(seen)
        return value

    for decorate in (
        magic_arguments.argument("--profile", dest="compare", action="store_false", default=False, help="The default."),
        magic_arguments.argument("--compare", action="store_true", help="Run it on NumPy too, in a forked process."),
        magic_arguments.argument("--rtol", type=float, default=1e-5),
        magic_arguments.argument("--atol", type=float, default=1e-12),
        magic_arguments.magic_arguments(),
        output_can_be_silenced,
    ):
        decorate(numweld)
    return numweld


def _compiled(shell: Any, cell: str) -> tuple[Callable[[], Any], list[str]]:
    """A function that runs the cell and gives its last value, and the names in it."""
    source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + shell.transform_cell(cell)  # lines keep their numbers
    file = shell.compile.cache(source, shell.displayhook.prompt_count)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    names = list(dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name)))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    body = shell.compile(tree, file, "exec")
    ending = shell.compile(ast.fix_missing_locations(ast.Expression(last)), file, "eval")

    def run() -> Any:
        exec(body, shell.user_global_ns, shell.user_ns)
        return eval(ending, shell.user_global_ns, shell.user_ns)

    return run, names
