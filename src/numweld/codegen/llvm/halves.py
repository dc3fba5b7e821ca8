"""float16 conversions for x86 processors without F16C.

LLVM compiles those to calls of two runtime routines, which libgcc has only from version 12, so we bring our own.
"""

import functools

from numweld.runtime.cpu import linker

_REBIAS = (127 - 15) << 23  # the difference between the two exponent biases, in float32's exponent field
_INFINITY = 0xFF << 23
_SMALLEST_NORMAL = (127 - 14) << 23  # of float16, as the bits of a float32
_OVERFLOW = (127 + 16) << 23  # 65536; what rounds up to it from below overflows by the carry

_SOURCE = f"""
define float @__extendhfsf2(half %x) {{
  %bits = bitcast half %x to i16
  %word = zext i16 %bits to i32
  %magnitude = and i32 %word, {0x7FFF}
  %top = and i32 %word, {0x8000}
  %sign = shl i32 %top, 16
  %moved = shl i32 %magnitude, 13
  %normal = add i32 %moved, {_REBIAS}
  %special = or i32 %moved, {_INFINITY}
  %count = sitofp i32 %magnitude to float
  %scaled = fmul float %count, 0x3E70000000000000 ; 2**-24
  %subnormal = bitcast float %scaled to i32
  %is_subnormal = icmp ult i32 %magnitude, {0x400}
  %is_finite = icmp ult i32 %magnitude, {0x7C00}
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %signed = or i32 %unsigned, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}}

define half @__truncsfhf2(float %x) {{
  %word = bitcast float %x to i32
  %magnitude = and i32 %word, {0x7FFFFFFF}
  %top = lshr i32 %word, 16
  %sign = and i32 %top, {0x8000}
  ; Adding 0.5 leaves a subnormal's ten bits at the bottom of the mantissa, rounded by the hardware.
  %absolute = bitcast i32 %magnitude to float
  %sum = fadd float %absolute, 0.5
  %sum_bits = bitcast float %sum to i32
  %subnormal = and i32 %sum_bits, {0x7FF}
  ; To the nearest, with ties to even.
  %kept = lshr i32 %magnitude, 13
  %odd = and i32 %kept, 1
  %biased = add i32 %magnitude, {0xFFF - _REBIAS}
  %rounded = add i32 %biased, %odd
  %normal = lshr i32 %rounded, 13
  %is_subnormal = icmp ult i32 %magnitude, {_SMALLEST_NORMAL}
  %is_finite = icmp ult i32 %magnitude, {_OVERFLOW}
  %is_nan = icmp ugt i32 %magnitude, {_INFINITY}
  %finite = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %special = select i1 %is_nan, i32 {0x7E00}, i32 {0x7C00}
  %unsigned = select i1 %is_finite, i32 %finite, i32 %special
  %signed = or i32 %unsigned, %sign
  %bits = trunc i32 %signed to i16
  %result = bitcast i16 %bits to half
  ret half %result
}}
"""


@functools.cache
def define_routines() -> None:
    """Define the routines in the JIT, where later kernels find them before any in the process's libraries."""
    linker.build(_SOURCE)
