"""The kernels of `random_streams` in CUDA C. Each warp of a sampler takes one segment, 32 attempts at a time.

The pass that writes a segment's values computes them from the words again, so nothing is staged.
"""

from numweld.codegen.backend import NAME
from numweld.codegen.cuda.expressions import PRELUDE, expression
from numweld.graph.random.mt19937 import MIDDLE, TWIST, WINDOW
from numweld.graph.random.samplers import Formula, Sampler
from numweld.graph.scalar import type_of

THREADS = 256
JUMP_PARTS = -(-WINDOW // 32)  # blocks that share one jump

_SAMPLER = """
struct Arguments { const u32* words; T* out; i64* rows; i64 segments; T* staged; u64 parameters[3]; };

// MT19937's words may be aligned to only 4 bytes.
__device__ inline u64 word(const Arguments& a, i64 at) {
  return __ldg(a.words + 2 * at) | (u64)__ldg(a.words + 2 * at + 1) << 32;
}
FORMULAS
// Make the attempts that start from `at` up to `stop`. Returns how many values they give, and moves `at` past them.
__device__ inline int walk(const Arguments& a, i64& at, const i64 stop, T* out) {
  const int lane = threadIdx.x % 32;
  const u32 earlier = (1u << lane) - 1;
  int count = 0;
  WALK
  return count;
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Arguments a) {
  const i64 segment = (blockIdx.x * (i64)THREADS + threadIdx.x) / 32, start = segment * SEGMENT;
  if (segment >= a.segments) return;
  i64* row = a.rows + 3 * segment;
  i64 at = start;
  if (WRITES) {
    if (IS_ZIGGURAT) at = row[1];
    walk(a, at, start + SEGMENT, a.out + (REJECTS ? row[0] : start * CANDIDATES));
    return;
  }
  if (IS_ZIGGURAT && segment) walk(a, at -= OVERLAP, start, nullptr);
  const i64 entry = at, count = walk(a, at, start + SEGMENT, nullptr);
  if (threadIdx.x % 32 == 0) row[0] = count, row[1] = entry, row[2] = at;
}
"""

_FILTER = """#pragma unroll 2
  for (; at < stop; at += 32 * WORDS) {
    const i64 own = at + lane * WORDS;
    bool kept[CANDIDATES];
    T values[CANDIDATES];
    attempt(a, own, own + 1, RESULTS);
    int place = count;
    #pragma unroll
    for (int k = 0; k < CANDIDATES; k++) {
      const u32 keepers = REJECTS ? __ballot_sync(~0u, kept[k]) : ~0u;
      place += __popc(keepers & earlier);
      count += __popc(keepers);
    }
    #pragma unroll
    for (int k = 0; k < CANDIDATES; k++) if (WRITES && kept[k]) out[place++] = values[k];
  }"""

# Every lane supposes that an attempt starts at its word. Those that read further then strike out, in order, the lanes
# whose words they have used.
_ZIGGURAT = """const i64 last = a.segments * SEGMENT + OVERLAP;
  for (i64 first = at & ~31ll; first < stop; first += 32) {
    const i64 own = first + lane;
    bool is_kept, is_base;
    T value;
    int used = 1;
    attempt(a, own, own + 1, is_kept, value, is_base);
    if (!is_kept && is_base) {
      for (; !is_kept && own + used + TAIL_WORDS <= last; used += TAIL_WORDS) tail(a, own, own + used, is_kept, value);
    } else if (!is_kept) {
      wedge(a, own, own + 1, is_kept);
      used = 2;
    }
    u32 starts = __ballot_sync(~0u, own >= at), longer = __ballot_sync(~0u, used > 1);
    while (longer &= starts) {
      const int leader = __ffs(longer) - 1;
      at = first + leader + __shfl_sync(~0u, used, leader);
      starts &= __ballot_sync(~0u, lane <= leader || own >= at);
      longer &= longer - 1;
    }
    const u32 keepers = starts & __ballot_sync(~0u, is_kept);
    if (WRITES && keepers >> lane & 1) out[count + __popc(keepers & earlier)] = value;
    count += __popc(keepers);
  }
  if (at < stop) at = stop;"""

_TWISTER = f"""{PRELUDE}
constexpr int THREADS = {THREADS}, WINDOW = {WINDOW}, MIDDLE = {MIDDLE}, PARTS = {JUMP_PARTS};
constexpr u32 TWIST = {TWIST:#x};
"""

# A word depends on none of the WINDOW - MIDDLE before it, so a block makes that many at a time, in a ring.
EXTEND = f"""{_TWISTER}
struct Arguments {{ u32* words; i64 spacing, windows, length, last_length; }};

extern "C" __global__ void __launch_bounds__(THREADS) {NAME}(const Arguments a) {{
  __shared__ u32 ring[1024];
  u32* words = a.words + blockIdx.x * a.spacing;
  const u32 length = blockIdx.x == a.windows - 1 ? a.last_length : a.length;
  for (int k = threadIdx.x; k < WINDOW; k += THREADS) ring[k] = words[k];
  for (u32 first = 0; first < length; first += WINDOW - MIDDLE) {{
    __syncthreads();
    const u32 k = first + threadIdx.x;
    if (threadIdx.x < WINDOW - MIDDLE && k < length) {{
      const u32 joined = ring[k % 1024] & 0x80000000 | ring[(k + 1) % 1024] & 0x7fffffff;
      const u32 made = ring[(k + MIDDLE) % 1024] ^ joined >> 1 ^ (joined & 1 ? TWIST : 0);
      words[k + WINDOW] = ring[(k + WINDOW) % 1024] = made;
    }}
  }}
}}
"""

# A block makes 32 words of one new window, and its warps share the exponents.
JUMP = f"""{_TWISTER}
struct Arguments {{ u32* words; const i32* exponents; i64 count, distance; }};

extern "C" __global__ void __launch_bounds__(THREADS) {NAME}(const Arguments a) {{
  __shared__ u32 sums[THREADS];
  const int place = blockIdx.x % PARTS * 32 + threadIdx.x % 32;
  u32* words = a.words + blockIdx.x / PARTS * 2 * a.distance + place;
  u32 sum = 0;
  for (int first = threadIdx.x / 32 * 32; first < a.count; first += THREADS) {{
    const int own = first + threadIdx.x % 32, exponent = own < a.count ? __ldg(a.exponents + own) : -1;
    u32 terms[32];  // all loads are in flight before the first is used
    #pragma unroll
    for (int k = 0; k < 32; k++) {{
      const int at = __shfl_sync(~0u, exponent, k);
      terms[k] = at < 0 ? 0 : __ldg(words + at);
    }}
    #pragma unroll
    for (int k = 0; k < 32; k++) sum ^= terms[k];
  }}
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || place >= WINDOW) return;
  for (int k = 32; k < THREADS; k += 32) sum ^= sums[threadIdx.x + k];
  words[a.distance] = sum;
}}
"""


def sampler_sources(sampler: Sampler, segment: int, overlap: int) -> list[str]:
    return [_pass(sampler, writes, segment, overlap) for writes in ((False, True) if sampler.rejects else (True,))]


def _pass(sampler: Sampler, writes: bool, segment: int, overlap: int) -> str:
    constants = {
        "THREADS": THREADS,
        "SEGMENT": segment,
        "OVERLAP": overlap,
        "WORDS": sampler.attempt.words,
        "TAIL_WORDS": sampler.tail.words - 1 if sampler.tail else 0,
        "CANDIDATES": sampler.candidates,
        "WRITES": writes,
        "REJECTS": sampler.rejects,
        "IS_ZIGGURAT": bool(sampler.tail),
    }
    tables: dict[tuple[float, ...], str] = {}
    formulas = {"attempt": sampler.attempt, "wedge": sampler.wedge, "tail": sampler.tail}
    functions = "".join(_function(name, formula, tables) for name, formula in formulas.items() if formula)
    results = ", ".join(f"kept[{k}], values[{k}]" for k in range(sampler.candidates))
    body = _SAMPLER.replace("WALK", _ZIGGURAT if sampler.tail else _FILTER.replace("RESULTS", results))
    return "\n".join(
        [
            f"{PRELUDE}typedef {type_of(sampler.dtype)} T;",
            *(f"constexpr int {name} = {value:d};" for name, value in constants.items()),
            *(f"__device__ const f64 {name}[] = {{{', '.join(map(float.hex, x))}}};" for x, name in tables.items()),
            body.replace("FORMULAS", functions).replace("KERNEL", NAME),
        ]
    )


def _function(name: str, formula: Formula, tables: dict[tuple[float, ...], str]) -> str:
    """A formula whose word 0 is `at`, and whose others start at `next`."""
    lines, types = [], [instruction.type for instruction in formula.instructions]
    for place, instruction in enumerate(formula.instructions):
        op, type, operands, detail = instruction
        args = [f"v{k}" for k in operands]
        if op == "word":
            text = f"word(a, next + {detail - 1})" if detail else "word(a, at)"
        elif op == "parameter":
            text = f"a.parameters[{detail}]"
        elif op == "lookup":
            text = f"{tables.setdefault(detail, f'table{len(tables)}')}[{args[0]}]"
        else:
            text = expression(instruction, args, [types[k] for k in operands])
        lines.append(f"  const {type} v{place} = ({type})({text});\n")
    lines += [f"  r{k} = v{place};\n" for k, place in enumerate(formula.results)]
    results = ", ".join(f"{types[place]}& r{k}" for k, place in enumerate(formula.results))
    return f"\n__device__ inline void {name}(const Arguments& a, i64 at, i64 next, {results}) {{\n{''.join(lines)}}}\n"
