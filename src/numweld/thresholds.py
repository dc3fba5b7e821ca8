"""Every size at which numweld changes how it runs something. No answer depends on them, beyond the rounding of sums.

Read them as `thresholds.NAME` at the time of use: the random programs scale them down, to cross each one quickly.
"""

# Where work runs (`arrays/dispatch/policy.py`).
SMALL = 1 << 15  # elements; below this, recording and launching cost more than fusion saves
BYTES_PER_SMALL_ACCESS = 1 << 18  # one small operation through the device costs as much as moving this there and back
SMALL_PRODUCT = 1 << 15  # multiplications in a matrix product that costs less than calling a library does
LONG_CALL = 1 << 27  # multiply-adds; a CPU library call this long gains nothing by waiting in a plan
WORTH_A_THREAD = 1 << 17  # elements to sort, search or mask; NumPy does fewer in about the time that a thread costs
MOST_PIECES = 16  # in a fused concatenation, which tests every element against each piece
ONE_PASS_VARIANCE = 4096  # elements in a row; a shorter one stays in registers from one pass to the next
ONE_PASS_SCAN = 1 << 25  # bytes; a smaller array is still in a GPU's cache for a second pass
GPU_SVD = 1 << 18  # elements in a matrix whose SVD is quicker on a GPU than on the host
FEW_PLACES = 4096  # a histogram with this many bins fits in a GPU block's shared memory
WORTH_A_TALLY = 1 << 15  # weights in a `bincount` that is better summed in shared memory than sorted

# When `numweld run` stops giving large work to NumPy (`lazy/tiers.py`). These are elements.
SMALL_IN_TIERS = 1 << 14  # in place of SMALL: these gain in long expressions, and otherwise go back to NumPy
WORTH_FUSING = 3 << 26  # in the cache, that NumPy works through in the time of loading LLVM and a few compiles
WORTH_FUSING_A_PLACE = 1 << 19  # more for each operation in the source, since each lengthens a compile
ALWAYS_FUSED = 1 << 24  # in one operation
WORTH_A_GPU = 5 << 27  # more than WORTH_FUSING, the first time, for starting CUDA and loading CuPy and NVRTC
ALWAYS_ON_A_GPU = 1 << 28  # in place of ALWAYS_FUSED

# When pending work runs, and what is stored (`lazy/`).
FIRST_CUT = 192  # pending operations at which to look for a repeating loop
LAST_CUT = 768  # and at which to run them whether or not they repeat
LARGE_VALUE = 1 << 17  # bytes that are worth some work to avoid storing, or to free sooner
IN_THE_CACHE = 1 << 22  # bytes that stay in a CPU's cache from one operation to the next
CPU_PASS_FOR_A_FLUSH = 1 << 21  # bytes that a kernel copies in the time of a grid's flushes for its boundary rows
GPU_PASS_FOR_A_FLUSH = 1 << 26
LOOK_AT_MEMORY = 1 << 24  # new bytes between two looks for memory that only pending work keeps alive

# When a plan runs as a CUDA graph (`lazy/graphs.py`).
WORTH_A_GRAPH = 8  # runs of the plan; making a graph costs about as much as launching its kernels that often
FEWEST_IN_A_GRAPH = 3  # kernels
SHORT_KERNEL = 1 << 25  # bytes that a GPU moves in about the time that the host takes to launch a kernel
GRAPH_MEMORY = 1 << 28  # bytes that a plan may allocate, since a graph needs them all at once

# When a kernel over spilled arrays runs in pieces (`lazy/pieces.py`). These are bytes that are copied for one piece.
LEAST_STAGED = 1 << 23  # they cross the link in about the time that the host takes to start a piece
MOST_STAGED = 1 << 26

# How a graph is divided into kernels (`fusion/`).
MOST_SIBLINGS = 8  # unrelated outputs of one kernel
LAUNCH_BOUND = 1 << 12  # points in a kernel that costs only its launch
MOST_WEIGHT = 5000  # instructions in one kernel
MOST_ARGUMENTS = 300  # a GPU takes 4 kB of them
SHORT_REDUCTION = 16  # elements in a reduction that is written out in full
WORTH_UNROLLING = 64  # times that an unrolled body must run
WORTH_SPECIALISING = 1 << 14  # points in a kernel that is compiled for its alignment and its tiny extents

# How long reductions and scans are cut into pieces (`codegen/`).
CPU_PIECE = 1 << 14  # elements along memory
CPU_COLUMN_PIECE = 32  # rows; a sweep down wide rows reads one stream each, and the prefetcher follows only so many
CPU_CHUNK_WORK = 1 << 19  # instructions on single elements; less is not worth handing to another thread
GPU_PIECE = 4096  # elements along memory, at the least
GPU_COLUMN_PIECE = 32  # rows, at the least

# Draws from NumPy's generators (`arrays/functions/draws/`).
PARALLEL_DRAW = 1 << 17  # values; NumPy draws fewer in the time that the launches and the generator's state take
WORTH_A_SAMPLER = 1 << 23  # values that NumPy draws in about the time that compiling their sampler takes
CPU_DRAW_BATCH = 1 << 20  # 64-bit words that are made at a time, for each thread
GPU_DRAW_BATCH = 1 << 25
WORTH_A_JUMP = 1 << 17  # words of MT19937 that a GPU makes in a row in the time of a jump; a core makes 4 times that

# When a Python loop is compiled (`loops/`). These are seconds, since compiling changes no bit of a result.
HOT_LOOP = 2e-3  # that Python has spent on a loop, or is about to
SHORT_LOOP = 4e-5  # in a run of a loop that costs less than entering machine code does
COMPILE_ALLOWANCE = 0.2  # that a process may spend compiling loops before they have earned it
