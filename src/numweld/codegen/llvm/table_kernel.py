"""The kernel of `table_copy` in LLVM IR: each tile is cut into runs along its array's fastest axis."""

import itertools

from numweld.codegen.backend import NAME

_TYPES = {2: "half", 4: "float", 8: "double"}
_LANES = 16
_RUN = "ptr %from, i64 %from_step, ptr %to, i64 %to_step, i64 %n, double %scale"


def source(tile: int) -> str:
    pairs = list(itertools.product(_TYPES, _TYPES))
    cases = " ".join(f"i64 {10 * s + t}, label %case{s}{t}" for s, t in pairs)
    calls = "".join(f"case{s}{t}:\n  call void @run{s}{t}({_RUN})\n  ret void\n" for s, t in pairs)
    choice = f"""
define internal void @run(i64 %pair, {_RUN}) {{
  switch i64 %pair, label %case88 [{cases}]
{calls}}}
"""
    return "".join(_run(s, t) for s, t in pairs) + choice + _entry_point(tile)


def _move(s: int, t: int, lanes: int) -> str:
    """Load `lanes` elements of `s` bytes, scale them, and store them as elements of `t` bytes."""

    def of(element: str) -> str:
        return f"<{lanes} x {element}>"

    def cast(name: str, value: str, size: int, new: int) -> str:
        how = "fpext" if size < new else "fptrunc" if size > new else "bitcast"
        return f"{name} = {how} {of(_TYPES[size])} {value} to {of(_TYPES[new])}"

    w = max(s, t, 4)
    wide = of(_TYPES[w])
    lines = [
        f"%x = load {of(_TYPES[s])}, ptr %from, align 1",
        cast("%x32", "%x", s, max(s, 4)),
        cast("%wide", "%x32", max(s, 4), w),
        f"%one = insertelement {of('double')} poison, double %scale, i32 0",
        f"%all = shufflevector {of('double')} %one, {of('double')} poison, {of('i32')} zeroinitializer",
        cast("%factor", "%all", 8, w),
        f"%y = fmul {wide} %wide, %factor",
    ]
    if (w, t) == (8, 2):
        # Few processors round float64 to float16. Rounding to odd on the way makes two roundings equal one.
        sticky = (1 << 29) - 1
        lines += [
            f"%bits = bitcast {wide} %y to {of('i64')}",
            f"%lost = and {of('i64')} %bits, splat (i64 {sticky})",
            f"%carry = add {of('i64')} %lost, splat (i64 {sticky})",
            f"%marked = or {of('i64')} %bits, %carry",
            f"%kept = and {of('i64')} %marked, splat (i64 {~sticky})",
            f"%odd = bitcast {of('i64')} %kept to {wide}",
            cast("%near", "%odd", 8, 4),
            f"%fenced = freeze {of('float')} %near",
            cast("%z", "%fenced", 4, 2),
        ]
    else:
        lines.append(cast("%z", "%y", w, t))
    lines += [f"store {of(_TYPES[t])} %z, ptr %to, align 1", "ret void"]
    head = f"define internal void @move{s}{t}x{lanes}(ptr %from, ptr %to, double %scale) alwaysinline {{\n  "
    return head + "\n  ".join(lines) + "\n}\n"


def _run(s: int, t: int) -> str:
    """Whole vectors while both sides are dense, then one element at a time."""

    def loop(name: str, lanes: int, start: str, before: str, stop: str, after: str) -> str:
        return f"""{name}:
  %{name}.i = phi i64 [{start}, %{before}], [%{name}.next, %{name}.body]
  %{name}.more = icmp slt i64 %{name}.i, {stop}
  br i1 %{name}.more, label %{name}.body, label %{after}
{name}.body:
  %{name}.s = mul i64 %{name}.i, %from_step
  %{name}.t = mul i64 %{name}.i, %to_step
  %{name}.from = getelementptr i8, ptr %from, i64 %{name}.s
  %{name}.to = getelementptr i8, ptr %to, i64 %{name}.t
  call void @move{s}{t}x{lanes}(ptr %{name}.from, ptr %{name}.to, double %scale)
  %{name}.next = add i64 %{name}.i, {lanes}
  br label %{name}
"""

    return f"""{_move(s, t, _LANES)}{_move(s, t, 1)}
define internal void @run{s}{t}({_RUN}) noinline {{
entry:
  %dense_from = icmp eq i64 %from_step, {s}
  %dense_to = icmp eq i64 %to_step, {t}
  %dense = and i1 %dense_from, %dense_to
  %rounded = and i64 %n, {-_LANES}
  %whole = select i1 %dense, i64 %rounded, i64 0
  br label %many
{loop("many", _LANES, "0", "entry", "%whole", "few")}{loop("few", 1, "%whole", "many", "%n", "done")}done:
  ret void
}}
"""


def _fields(struct: str, value: str, names: str) -> str:
    return "\n  ".join(f"%{name} = extractvalue {struct} {value}, {k}" for k, name in enumerate(names.split()))


def _entry_point(tile: int) -> str:
    return f"""
%Arguments = type {{ ptr, i64, ptr, i64, i64, double }}
%Entry = type {{ i64, i64, i64, i64, i64 }}
%Axis = type {{ i64, i64 }}
declare i64 @llvm.smin.i64(i64, i64)

define void @{NAME}(ptr %arguments, i64 %start, i64 %stop) {{
entry:
  %a = load %Arguments, ptr %arguments
  {_fields("%Arguments", "%a", "table count buffer flat_step direction scale")}
  %inwards = icmp ne i64 %direction, 0
  %firsts = getelementptr i64, ptr %table, i64 %count
  %entries = getelementptr i64, ptr %firsts, i64 %count
  br label %search
search: ; for the array that holds a tile
  %tile = phi i64 [%start, %entry], [%tile, %halve], [%next_tile, %advance]
  %low = phi i64 [0, %entry], [%new_low, %halve], [%low, %advance]
  %high = phi i64 [%count, %entry], [%new_high, %halve], [%count, %advance]
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %first_at = getelementptr i64, ptr %firsts, i64 %middle
  %first = load i64, ptr %first_at
  %is_found = icmp eq i64 %middle, %low
  br i1 %is_found, label %found, label %halve
halve:
  %is_above = icmp sle i64 %first, %tile
  %new_low = select i1 %is_above, i64 %middle, i64 %low
  %new_high = select i1 %is_above, i64 %high, i64 %middle
  br label %search
found:
  %array_at = getelementptr ptr, ptr %table, i64 %low
  %array = load ptr, ptr %array_at
  %entry_at = getelementptr %Entry, ptr %entries, i64 %low
  %e = load %Entry, ptr %entry_at
  {_fields("%Entry", "%e", "place size itemsize rank axes_word")}
  %axes = getelementptr i64, ptr %table, i64 %axes_word
  %fastest = load %Axis, ptr %axes
  {_fields("%Axis", "%fastest", "width own_step")}
  %nth = sub i64 %tile, %first
  %begin = mul i64 %nth, {tile}
  %full = add i64 %begin, {tile}
  %end = call i64 @llvm.smin.i64(i64 %full, i64 %size)
  br label %row
row:
  %i = phi i64 [%begin, %found], [%next_i, %copy]
  br label %locate
locate:
  %axis = phi i64 [0, %row], [%next_axis, %locate]
  %rest = phi i64 [%i, %row], [%outer, %locate]
  %so_far = phi ptr [%array, %row], [%own, %locate]
  %axis_at = getelementptr %Axis, ptr %axes, i64 %axis
  %this = load %Axis, ptr %axis_at
  {_fields("%Axis", "%this", "extent stride")}
  %outer = udiv i64 %rest, %extent
  %index = urem i64 %rest, %extent
  %bytes = mul i64 %index, %stride
  %own = getelementptr i8, ptr %so_far, i64 %bytes
  %next_axis = add i64 %axis, 1
  %is_located = icmp eq i64 %next_axis, %rank
  br i1 %is_located, label %copy, label %locate
copy:
  %column = urem i64 %i, %width
  %row_start = sub i64 %i, %column
  %row_end = add i64 %row_start, %width
  %next_i = call i64 @llvm.smin.i64(i64 %row_end, i64 %end)
  %n = sub i64 %next_i, %i
  %flat_index = add i64 %place, %i
  %flat_bytes = mul i64 %flat_index, %flat_step
  %flat = getelementptr i8, ptr %buffer, i64 %flat_bytes
  %from = select i1 %inwards, ptr %own, ptr %flat
  %to = select i1 %inwards, ptr %flat, ptr %own
  %from_step = select i1 %inwards, i64 %own_step, i64 %flat_step
  %to_step = select i1 %inwards, i64 %flat_step, i64 %own_step
  %from_size = select i1 %inwards, i64 %itemsize, i64 %flat_step
  %to_size = select i1 %inwards, i64 %flat_step, i64 %itemsize
  %tens = mul i64 %from_size, 10
  %pair = add i64 %tens, %to_size
  call void @run(i64 %pair, {_RUN})
  %is_left = icmp slt i64 %next_i, %end
  br i1 %is_left, label %row, label %advance
advance:
  %next_tile = add i64 %tile, 1
  %is_more = icmp slt i64 %next_tile, %stop
  br i1 %is_more, label %search, label %leave
leave:
  ret void
}}
"""
