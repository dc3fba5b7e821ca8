"""A hand-written function for the thread pool, which is given its arguments and a range of items to work on."""

from numweld.codegen.backend import NAME
from numweld.codegen.llvm.vectors import Function, Processor

_ANY_PROCESSOR = Processor(16, "", masks=False)  # it only chooses maths routines, and tasks call none


class Task(Function):
    """Its arguments are 8 bytes each, and its items run from `%start` up to `%stop`. Its scalars are i64."""

    def __init__(self, lanes: int = 1) -> None:
        super().__init__(lanes, _ANY_PROCESSOR)

    def argument(self, which: int, type: str = "i64") -> str:
        self.entry.append(f"  %{(name := self.name())}.at = getelementptr i64, ptr %arguments, i64 {which}")
        self.entry.append(f"  %{name} = load {type}, ptr %{name}.at")
        return f"%{name}"

    def integer(self, op: str, x: str, y: str | int) -> str:
        return self.emit(f"{op} i64 {x}, {y}")

    def address(self, type: str, base: str, index: str | int) -> str:
        return self.emit(f"getelementptr {type}, ptr {base}, i64 {index}")

    def get(self, variable: str) -> str:
        return self.emit(f"load i64, ptr {variable}")

    def increase(self, variable: str, by: str | int) -> None:
        self.set(variable, "i64", self.integer("add", self.get(variable), by))

    def module(self) -> str:
        self.lines.append("  ret void")
        return "\n".join([*self.globals.values(), self.text(f"void @{NAME}(ptr %arguments, i64 %start, i64 %stop)")])
