"""Targets that this machine may not have: CUDA kernels are compiled, and older CPUs' kernels are run."""

import platform

import numpy
import pytest
from oracle import DTYPES, check, run_python, sample
from programs import seeds

import numweld as np
from numweld.codegen import targets
from numweld.codegen.llvm.backend import CpuBackend
from numweld.fusion.plan import make_plan
from numweld.graph import formulas, reals, special
from numweld.graph.plan import Launch
from numweld.graph.verifier import verify
from numweld.runtime import selection


@pytest.fixture
def plans(new_plans, fused):
    return new_plans()


def _compile_for_cuda(plans, architecture):
    backend = pytest.importorskip("numweld.codegen.cuda.backend").CudaBackend(None, architecture)
    kernels = set()
    for _, *graph in plans:
        plan = make_plan(backend, *graph)
        verify(plan)
        kernels.update(command.kernel for command in plan.commands if isinstance(command, Launch))
    assert all(backend.compile(backend.source(kernel)).startswith(b"\x7fELF") for kernel in kernels)
    return kernels


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_formula_compiles_for_cuda(plans, dtype):
    x, results = np.array(sample(10, dtype)), []
    for name in sorted({*reals.FLOAT, *reals.INTEGER} - {"power"}):
        native = getattr(numpy, name, None)
        if isinstance(native, numpy.ufunc) and formulas.has_formula(name, [dtype]):
            results.append(getattr(np, name)(*[x] * native.nin))
    results += [x.real.astype(target) for target in DTYPES]
    np.synchronize(results)
    assert _compile_for_cuda(plans, 75)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scipys_special_functions_compile_for_cuda(plans, dtype):
    module, x = pytest.importorskip("scipy.special"), np.array(sample(10, dtype))
    ufuncs = [getattr(module, name.removeprefix("special.")) for name in special.FORMULAS]
    np.synchronize([ufunc(*[x] * ufunc.nin) for ufunc in ufuncs])
    assert _compile_for_cuda(plans, 75)


def test_every_kind_of_loop_compiles_for_cuda(plans):
    for shape in [(5, 9), (300, 300), (4, 40000), (40000, 3), (300, 5000)]:
        x = np.array(sample(shape, "float32"))
        for axis in (0, 1):
            np.synchronize(x.argmax(axis), x.cumsum(axis), x - x.mean(axis, keepdims=True), np.roll(x, 1, axis)[1:, 1:])
        x[1:2] = x[x.argmin(0)[:1]]
    np.synchronize(np.random.device_rng(0).normal(size=70000), np.random.default_rng(0).random(70000))
    kinds = {(kernel.along_loop, kernel.one_step, min(kernel.lanes, 64)) for kernel in _compile_for_cuda(plans, 90)}
    assert {(False, False, 1), (True, False, 64), (True, True, 64)} <= kinds


def test_handwritten_kernels_compile_for_cuda():
    nvrtc = pytest.importorskip("numweld.codegen.cuda.nvrtc")
    from numweld.codegen.cuda import scan_kernel, scatter_kernels, tridiagonal_kernel

    cases = [(kind, "c16", "") for kind in ("write", "clear32", "claim64", "write_claimed32")]
    cases += [
        ("atomic", "i8", "add"),
        ("tally4096", "f8", "sum"),
        ("count", "u4", "add"),
        *(("runs", "f4", fold) for fold in scatter_kernels.FOLDS),
    ]
    for kind, dtype, fold in cases:
        assert nvrtc.compile(scatter_kernels.source(kind, numpy.dtype(dtype), fold), 80, nvrtc.EXACT)
    for dtype, inner in (("f4", 1), ("f8", 3), ("i8", 100)):
        assert nvrtc.compile(scan_kernel.source(numpy.dtype(dtype), inner), 80, nvrtc.EXACT)
    assert nvrtc.compile(tridiagonal_kernel.SOURCE, 80, nvrtc.EXACT)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize(("model", "features"), [("haswell", "+avx2,+fma,+f16c"), ("x86-64", "+sse2")])
def test_older_processors(plans, monkeypatch, model, features):
    cpu = selection.device_named("cpu")
    targets.backend_for(cpu)
    monkeypatch.setitem(targets.backends, cpu, CpuBackend(cpu, model, features))
    with np.Device("cpu"):
        for seed in range(12):
            seeds.check(seed)
        x = sample(1001)
        numpy.testing.assert_allclose(np.exp(np.array(x)), numpy.exp(x), rtol=1e-15)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize("model", ["skylake-avx512", "sapphirerapids", "znver4"])
def test_a_sum_of_one_row_that_feeds_more_work_under_each_tuning(fused, monkeypatch, new_plans, model):
    """With this machine's instructions: LLVM picks among them by the model."""

    def program(np, x):
        shifted = x - np.rint(x).sum(0, keepdims=True)
        is_large = shifted + 0 > 2
        return np.where(is_large, shifted, x), is_large, shifted

    cpu = selection.device_named("cpu")
    targets.backend_for(cpu)
    monkeypatch.setitem(targets.backends, cpu, CpuBackend(cpu, model))
    new_plans()
    with np.Device("cpu"):
        check(program, numpy.array([[-2.75, -3.75, 1.5, 7.25]]))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this is an x86 processor")
def test_float16_without_f16c_or_a_recent_libgcc():
    """The process's own routines, if it has any, are replaced by one that aborts."""
    code = """
        import ctypes, numpy, numweld as np
        from llvmlite import binding
        from numweld.codegen import targets
        from numweld.codegen.llvm.backend import CpuBackend
        from numweld.runtime import selection
        for name in ("__extendhfsf2", "__truncsfhf2", "__truncdfhf2"):
            binding.add_symbol(name, ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value)
        cpu = selection.device_named("cpu")
        targets.backends[cpu] = CpuBackend(cpu, "x86-64", "+sse2")
        halves = numpy.arange(1 << 16, dtype="u2").view("f2")
        steps = numpy.uint32([0, 1, 0xFFF, 0x1000, 0x1001, 0x7000])
        near = (halves.astype("f4").view("u4")[:, None] + steps).view("f4")
        near = numpy.concatenate([near, near * 0.5, near * 1.5])
        def same(ours, theirs):
            numpy.testing.assert_array_equal(ours, theirs)
            assert (numpy.signbit(ours) == numpy.signbit(theirs))[theirs == theirs].all()
        same(np.to_numpy(np.array(halves).astype("f4")), halves.astype("f4"))
        same(np.to_numpy(np.array(near).astype("f2")), near.astype("f2"))
        same(np.to_numpy(np.array(halves) * 3 + 0.1), halves * 3 + 0.1)
        same(np.to_numpy(np.cluster.pack([near.astype("f8")], "f2")), near.astype("f2").ravel())
    """
    run_python(code, NUMWELD_DEVICE="cpu")
