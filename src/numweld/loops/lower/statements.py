"""Lowers statements and control flow. Each statement of the loop's own frame has an exit to Python."""

import ast
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from numweld.codegen.llvm import loop_support
from numweld.loops import syntax
from numweld.loops.lower import appends, assignments, calls, iteration
from numweld.loops.lower.emitter import LONG_CALL
from numweld.loops.lower.expressions import Expressions
from numweld.loops.lower.scopes import Scope
from numweld.loops.lower.values import Group, Known, TooLarge, Unsupported, Value
from numweld.loops.lower.variables import POSITION
from numweld.loops.resuming import rest_name

FINISHED, BROKEN, AT_TOP, FIRST_EXIT = range(4)  # what the function returns; AT_TOP is between two iterations
GO_ON, LEAVE_SOON, LEAVE_NOW = range(3)  # what a poll returns
POLL_PERIOD = 1 << 23  # units of work: a few milliseconds
_MOST_LINES = 60_000


class Exit(NamedTuple):
    """Python goes on from this statement; or, in a loop that `has_begun`, from its next iteration."""

    node: ast.stmt
    has_begun: bool


@dataclass
class Flow:
    """What the statements of all the scopes share."""

    exits: dict[Exit, int] = field(default_factory=dict)
    refusals: dict[int, Unsupported] = field(default_factory=dict)  # by exit: statements that always go to Python
    iterates_over_list: bool = False


class Statements:
    def __init__(self, scope: Scope, flow: Flow) -> None:
        self._scope, self._out, self._flow = scope, scope.out, flow
        self._expressions = Expressions(scope, functools.partial(calls.call, self._function_body))
        self._loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self._is_rare = False  # whether the statement is under a condition, so that Python may be left to run it
        self._is_periodic = False  # whether that condition is like `step % 100 == 0`, so that it may be large too

    def _function_body(self, scope: Scope, body: list[ast.stmt]) -> None:
        Statements(scope, self._flow).block(body)

    def _begin(self, node: ast.stmt, has_begun: bool = False) -> None:
        if not self._scope.calls:
            number = self._flow.exits.setdefault(Exit(node, has_begun), FIRST_EXIT + len(self._flow.exits))
            self._out.exit = f"exit{number}"

    def _commit(self) -> None:
        if not self._scope.calls:
            self._out.commit()

    def block(self, body: list[ast.stmt], is_rare: bool = False) -> None:
        out, was_rare = self._out, self._is_rare
        self._is_rare |= is_rare
        for node in body:
            if not out.is_open:
                break
            self._begin(node)
            depth, known = len(self._loops), dict(self._scope.known)
            inputs, appended = len(self._scope.inputs.table), len(out.appends)
            if refusal := out.attempt(functools.partial(self._statement, node)):
                refusal.__traceback__ = refusal.__context__ = None  # they lead back to the user's frame
                refusal.culprit = refusal.culprit or (self._scope.file, node.lineno)
                is_large = isinstance(refusal, TooLarge) and not self._is_periodic
                if not self._is_rare or is_large or self._scope.equivalents:
                    self._is_rare = was_rare
                    raise refusal
                del self._loops[depth:], out.appends[appended:]
                self._scope.inputs.keep_first(inputs)
                self._scope.known = known
                self._begin(node)
                self._flow.refusals[int(out.exit.removeprefix("exit"))] = refusal
                out.jump(out.exit)
            if isinstance(node, ast.If) and any(isinstance(x, ast.Continue) for x in ast.walk(node)):
                self._is_rare = True
        self._is_rare = was_rare

    def _statement(self, node: ast.stmt) -> None:
        out, expressions, result = self._out, self._expressions, self._scope.result
        if len(out.lines) > _MOST_LINES:
            raise Unsupported("it is too long, with the functions that it calls")
        match node:
            case ast.Assign(targets, value):
                assignments.assign(expressions, targets, expressions.value(value))
            case ast.AnnAssign(ast.Name() as target, _, value) if value and self._is_in_function():
                assignments.assign(expressions, [target], expressions.value(value))
            case ast.AugAssign():
                assignments.augment(expressions, node)
            case ast.Expr(value):
                if not appends.lower(expressions, value):
                    expressions.settled(value)
            case ast.Assert(test):
                out.guard("true" if sys.flags.optimize else expressions.condition(test))
            case ast.If():
                return self._if(node)
            case ast.For() | ast.While():
                return self._inner_loop(node)
            case ast.Continue():
                return out.jump(self._loops[-1][0])
            case ast.Break():
                return out.jump(self._loops[-1][1])
            case ast.Return(value) if result:
                return result.add(expressions.settled(value) if value else Known(None))
            case ast.Return() | ast.Raise():
                return out.jump(out.exit)
            case ast.Pass():
                pass
            case _:
                raise Unsupported(f"{syntax.quoted(node)} is not compiled")
        self._commit()

    def _is_in_function(self) -> bool:
        return bool(self._scope.calls) or self._scope.inputs.frame.is_function

    def _if(self, node: ast.If) -> None:
        out, scope = self._out, self._scope
        condition, after, is_reached = self._expressions.condition(node.test), out.label(), False
        self._commit()
        labels, known, available = (out.label(), out.label()), scope.known, out.available
        out.branch(condition, *labels)
        was_periodic = self._is_periodic
        self._is_periodic |= any(isinstance(part, ast.Mod) for part in ast.walk(node.test))
        for label, body, never in zip(labels, (node.body, node.orelse), ("false", "true"), strict=True):
            scope.known = dict(known)
            out.start(label, dict(available))
            if condition == never:  # as when a string chooses a method
                out.end("unreachable")
            with out.repeated(0.25):
                self.block(body, is_rare=True)
            is_reached |= out.is_open
            out.jump(after)
        scope.known, self._is_periodic = known, was_periodic
        scope.forget(syntax.assigned([node]))
        if is_reached:
            out.start(after, available)

    def _inner_loop(self, node: syntax.Loop) -> None:
        out, scope = self._out, self._scope
        items, count, position = None, "", out.local("i64")
        if isinstance(node, ast.For):
            items = self._expressions.settled(node.iter)
            count = iteration.length(out, items)
            self._flow.iterates_over_list |= (
                not scope.calls and not isinstance(node.iter, ast.List) and _has_list(items)
            )
            for part in _leaves(items):
                scope.check("an item", part)
            scope.variable(rest_name(node)).store(items)
            if not scope.calls:
                position = out.field(scope.variable(rest_name(node)).tag + POSITION)
            out.store(0, position)
            self._commit()
        after, ended, available = out.label(), out.label(), out.available
        with out.repeated(iteration.likely_length(out, items)):
            self._loop(node, items, count, position, ended, after, functools.partial(self._begin, node, True))
        out.start(ended)
        self.block(node.orelse, is_rare=True)
        scope.forget(syntax.assigned([node]))
        out.start(after, available)

    def outermost(self, node: syntax.Loop, items: Value | None) -> None:
        out = self._out

        def begin() -> None:
            out.exit = f"exit{AT_TOP}"

        begin()
        out.store(POLL_PERIOD, out.fuel)
        count = "" if items is None else iteration.length(out, items)
        self._loop(node, items, count, out.field(loop_support.POSITION), f"exit{FINISHED}", f"exit{BROKEN}", begin)

    def _loop(
        self,
        node: syntax.Loop,
        items: Value | None,
        count: str,
        position: str,
        ended: str,
        after: str,
        begin: Callable[[], None],
    ) -> None:
        out, scope = self._out, self._scope
        top, body, again = out.label(), out.label(), out.label()
        changed, weight = _summary(node)
        scope.forget(changed)
        known = dict(scope.known)
        out.start(top, dict(out.available))
        begin()
        self._poll(weight, is_outermost=not self._loops and not scope.calls)
        if isinstance(node, ast.For) and items is not None:
            out.branch(out.compare("slt", place := out.load(position), count), body, ended)
            out.start(body, out.available)
            assignments.assign(self._expressions, [node.target], iteration.item(out, items, place))
            out.store(out.op("add nuw nsw", place, 1), position)
            self._commit()
        elif isinstance(node, ast.While):
            condition = self._expressions.condition(node.test)
            self._commit()
            out.branch(condition, body, ended)
            out.start(body, out.available)
        self._loops.append((again, after))
        self.block(node.body)
        self._loops.pop()
        out.start(again)
        out.repeat(top)
        scope.known = known

    def _poll(self, weight: int, is_outermost: bool) -> None:
        """Now and then, let Python run signal handlers and other threads. It may ask the loop to leave."""
        out = self._out
        out.spend(weight)
        if is_outermost:
            out.guard(out.compare("eq", out.load(out.field(loop_support.WISH)), GO_ON))
        with out.unless(out.compare("sgt", fuel := out.load(out.fuel), 0)):
            wish = out.emit(f"call i64 @poll(ptr %state, i64 {out.op('sub', POLL_PERIOD, fuel)})")
            out.store(POLL_PERIOD, out.fuel)
            out.guard(out.compare("ne", wish, LEAVE_NOW), LONG_CALL if self._scope.calls else 0)


@functools.lru_cache(64)
def _summary(loop: syntax.Loop) -> tuple[set[str], int]:
    """The names that an iteration assigns, and Python's work on it. Every pass asks."""
    return syntax.assigned(syntax.repeated_part(loop)), syntax.weight(syntax.repeated_part(loop))


def _leaves(items: Value) -> list[Value]:
    return [leaf for part in items.items for leaf in _leaves(part)] if isinstance(items, Group) else [items]


def _has_list(items: Value) -> bool:
    return isinstance(items, Group) and (items.kind == "list" or any(map(_has_list, items.items)))
