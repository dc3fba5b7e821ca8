"""The routines that compiled loops share, in LLVM IR: an allocator, an undo log and a few sums.

A loop has one argument, its state: a block of 8-byte words that starts with the fields below.
"""

import re
from collections.abc import Sequence

from numweld.codegen.llvm.loop_builder import METADATA, Builder

# Offsets in the state. The arena, the log and the records of appends are ranges of memory that the caller lends.
ARENA, ARENA_END, LOG_START, LOG, LOG_END, RECORDS, RECORDS_END, POLL, CALL_PYTHON = range(0, 72, 8)
# What a run reports: the work done, the last poll's answer, why it left, and how far the outermost loop got.
WORK, WISH, CAUSE, POSITION, HEADER = range(72, 112, 8)
BLOCK_HEADER = 64  # bytes before a block's elements: the next block of its site, and its own capacity
NAME = "NUMWELD_LOOP"
_ERRORS = 13  # FE_INVALID, FE_DIVBYZERO and FE_OVERFLOW on x86-64

_ROUTINES = {
    # Each place that makes arrays keeps a list of blocks, and takes the first that no variable holds. Nothing is
    # freed during a run, so the undo log never points at memory that has been given away. Null means none is left.
    "allocate": f"""
define internal ptr @allocate(ptr %state, ptr %list, i64 %size, i1 %may_be_held) noinline {{
entry:
  br label %search
search:
  %link = phi ptr [%list, %entry], [%block, %measure], [%block, %ask]
  %block = load ptr, ptr %link
  %ended = icmp eq ptr %block, null
  br i1 %ended, label %grow, label %measure
measure:
  %field = getelementptr i8, ptr %block, i64 8
  %capacity = load i64, ptr %field
  %fits = icmp ule i64 %size, %capacity
  br i1 %fits, label %consider, label %search
consider:
  br i1 %may_be_held, label %ask, label %found
ask:
  %held = call i1 @is_held(ptr %state, ptr %block)
  br i1 %held, label %search, label %found
found:
  ret ptr %block
grow:
  %twice = shl i64 %size, 1
  %padded = add i64 %twice, 127
  %room = and i64 %padded, -64
  %new = load ptr, ptr %state
  %elements = getelementptr i8, ptr %new, i64 {BLOCK_HEADER}
  %next = getelementptr i8, ptr %elements, i64 %room
  %limit = getelementptr i8, ptr %state, i64 {ARENA_END}
  %end = load ptr, ptr %limit
  %full = icmp ugt ptr %next, %end
  br i1 %full, label %fail, label %take
take:
  store ptr %next, ptr %state
  %first = load ptr, ptr %list
  store ptr %first, ptr %new
  %own = getelementptr i8, ptr %new, i64 8
  store i64 %room, ptr %own
  store ptr %new, ptr %list
  ret ptr %new
fail:
  ret ptr null
}}""",
    # An entry of the log is the old bytes, padded to whole words, then their address and their count.
    "remember": f"""
define internal i1 @remember(ptr %state, ptr %address, i64 %size) {{
  %field = getelementptr i8, ptr %state, i64 {LOG}
  %top = load ptr, ptr %field
  %padded = add i64 %size, 7
  %room = and i64 %padded, -8
  %where = getelementptr i8, ptr %top, i64 %room
  %count = getelementptr i8, ptr %where, i64 8
  %next = getelementptr i8, ptr %where, i64 16
  %limit = getelementptr i8, ptr %state, i64 {LOG_END}
  %end = load ptr, ptr %limit
  %fits = icmp ule ptr %next, %end
  br i1 %fits, label %write, label %fail
write:
  call void @llvm.memcpy.p0.p0.i64(ptr %top, ptr %address, i64 %size, i1 false)
  store ptr %address, ptr %where
  store i64 %size, ptr %count
  store ptr %next, ptr %field
  ret i1 true
fail:
  ret i1 false
}}""",
    "undo": f"""
define internal void @undo(ptr %state) noinline {{
entry:
  %first = getelementptr i8, ptr %state, i64 {LOG_START}
  %start = load ptr, ptr %first
  %field = getelementptr i8, ptr %state, i64 {LOG}
  %last = load ptr, ptr %field
  br label %test
test:
  %top = phi ptr [%last, %entry], [%old, %restore]
  %empty = icmp eq ptr %top, %start
  br i1 %empty, label %done, label %restore
restore:
  %count = getelementptr i8, ptr %top, i64 -8
  %size = load i64, ptr %count
  %where = getelementptr i8, ptr %top, i64 -16
  %address = load ptr, ptr %where
  %negated = sub i64 0, %size
  %back = and i64 %negated, -8
  %old = getelementptr i8, ptr %where, i64 %back
  call void @llvm.memcpy.p0.p0.i64(ptr %address, ptr %old, i64 %size, i1 false)
  br label %test
done:
  ret void
}}""",
    # Counts the work since the last poll, and asks Python whether the loop should leave.
    "poll": f"""
define internal i64 @poll(ptr %state, i64 %work) noinline cold {{
  %total = getelementptr i8, ptr %state, i64 {WORK}
  %before = load i64, ptr %total
  %after = add i64 %before, %work
  store i64 %after, ptr %total
  %field = getelementptr i8, ptr %state, i64 {POLL}
  %callback = load ptr, ptr %field
  %wish = call i64 %callback()
  %kept = getelementptr i8, ptr %state, i64 {WISH}
  store i64 %wish, ptr %kept
  ret i64 %wish
}}""",
    "has_no_errors": f"""
define internal i1 @has_no_errors() noinline {{
  %flags = call i32 @fetestexcept(i32 {_ERRORS})
  %none = icmp eq i32 %flags, 0
  ret i1 %none
}}""",
    # Whether an operation on a and b gave r without a floating-point error: r is finite, or takes after an operand.
    "is_quiet": """
define internal i1 @is_quiet(double %a, double %b, double %r) noinline cold memory(none) {
  %finite = call i1 @llvm.is.fpclass.f64(double %r, i32 504)
  %given_nan = fcmp uno double %a, %b
  %a_infinite = call i1 @llvm.is.fpclass.f64(double %a, i32 516)
  %b_infinite = call i1 @llvm.is.fpclass.f64(double %b, i32 516)
  %given_infinity = or i1 %a_infinite, %b_infinite
  %infinite = fcmp ord double %r, 0.0
  %inherited = and i1 %given_infinity, %infinite
  %given = or i1 %given_nan, %inherited
  %quiet = or i1 %finite, %given
  ret i1 %quiet
}""",
    # By squaring. The flag says whether it overflowed.
    "whole_power": """
define internal {i64, i1} @whole_power(i64 %base, i64 %exponent) {
entry:
  br label %step
step:
  %result = phi i64 [1, %entry], [%next, %square]
  %factor = phi i64 [%base, %entry], [%squared, %square]
  %left = phi i64 [%exponent, %entry], [%rest, %square]
  %odd = trunc i64 %left to i1
  %by = select i1 %odd, i64 %factor, i64 1
  %product = call {i64, i1} @llvm.smul.with.overflow.i64(i64 %result, i64 %by)
  %next = extractvalue {i64, i1} %product, 0
  %over = extractvalue {i64, i1} %product, 1
  %rest = lshr i64 %left, 1
  %last = icmp eq i64 %rest, 0
  %stop = or i1 %over, %last
  br i1 %stop, label %done, label %square
square:
  %pair = call {i64, i1} @llvm.smul.with.overflow.i64(i64 %factor, i64 %factor)
  %squared = extractvalue {i64, i1} %pair, 0
  %large = extractvalue {i64, i1} %pair, 1
  br i1 %large, label %done, label %step
done:
  %answer = phi {i64, i1} [%product, %step], [%pair, %square]
  ret {i64, i1} %answer
}""",
}
_DECLARATIONS = {
    "declare i32 @fetestexcept(i32) ",
    "declare i32 @feclearexcept(i32) ",
    "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1) ",
    "declare i1 @llvm.is.fpclass.f64(double, i32) ",
    "declare {i64, i1} @llvm.smul.with.overflow.i64(i64, i64) ",
}


def module(builder: Builder, owners: Sequence[int]) -> str:
    """The whole source. `owners` are the offsets of the words in which variables hold their arrays' blocks.

    The function returns the number of its exit, after undoing the writes of a statement that it did not finish.
    """
    body = "\n".join([*builder.entry, *builder.lines])
    used = set(re.findall(r"@(\w+)\(", body))
    undo = "call void @undo(ptr %state)" if "remember" in used else ""
    parts = [
        f"define i32 @{NAME}(ptr %state) {{\ncall i32 @feclearexcept(i32 {_ERRORS})",
        f"%exit = call i32 @loop(ptr %state)\n{undo}\nret i32 %exit\n}}",
        f"define internal i32 @loop(ptr noalias align 8 %state) noinline nounwind {{\n{body}\n}}",
        *(text for name, text in _ROUTINES.items() if name in used or (undo and name == "undo")),
        _is_held(owners) if "allocate" in used else "",
        *sorted(builder.declarations | _DECLARATIONS),
    ]
    return "\n".join(parts) + METADATA


def _is_held(owners: Sequence[int]) -> str:
    out = Builder()
    held = out.any_of(*(out.compare("eq", out.load(out.offset("%state", at), "ptr"), "%block", "ptr") for at in owners))
    return "\n".join(["define internal i1 @is_held(ptr %state, ptr %block) {", *out.lines, f"ret i1 {held}", "}"])
