"""Whether a package's compiled kernels load on a machine's GPUs, under its driver and CUDA libraries."""

import re
from collections import defaultdict

from numweld.wheels.archs import DRIVER_FLOORS, Pair, dotted, listed
from numweld.wheels.binaries import Binary
from numweld.wheels.contents import Contents
from numweld.wheels.fatbin import Image, Module
from numweld.wheels.fit_libraries import check_libraries
from numweld.wheels.machine import Machine
from numweld.wheels.verdict import Route, Verdict

NO_GPU = "needs an NVIDIA GPU, and none was found (--gpu or --arch describes one)"


def check_gpu_code(contents: Contents, machine: Machine, verdict: Verdict) -> None:
    if not machine.capabilities:
        verdict.refusals.append(NO_GPU)
    # Packages ship variants of one library, such as _75_C and _89_C or cuda118 and cuda121, and load one that fits.
    variants: dict[str, list[Binary]] = defaultdict(list)
    for binary in contents.gpu_binaries:
        variants[re.sub(r"\d+[af]?", "", binary.name)].append(binary)
    for gpu in machine.capabilities:
        outcomes = {}
        for group in variants.values():
            judged = [(binary.name, _judge(binary, gpu, contents, machine)) for binary in group]
            name, outcome = min(judged, key=lambda pair: _badness(pair[1]))
            outcomes[name] = outcome
        loading = [outcome for outcome in outcomes.values() if not outcome.refusals]
        for name, outcome in outcomes.items():
            if not loading:
                verdict.refusals += outcome.refusals
            elif outcome.refusals:
                verdict.unknowns.append(f"{name} {outcome.refusals[0]}; the rest loads, and may or may not need it")
        for outcome in loading:
            verdict.unknowns += outcome.unknowns
            verdict.warnings += [warning for warning in outcome.warnings if warning not in verdict.warnings]
            verdict.route = "ptx" if verdict.route == "ptx" else outcome.route


def check_kernels(binary: Binary, gpu: Pair, driver: tuple[int, ...], verdict: Verdict) -> None:
    """Whether the driver finds an image for this GPU in each of the binary's modules."""
    routes = [_route(module, gpu, driver) for module in binary.modules]
    if not any(routes):
        verdict.refusals.append(_no_image(binary, gpu, driver))
        return
    verdict.route = "ptx" if "ptx" in routes else "cubin"
    if verdict.route == "ptx":
        usable = [image for image in binary.images if _ptx_loads(image, gpu, driver)]
        best = max(usable, key=lambda image: image.arch)
        needs = f"; that needs a driver for CUDA {dotted(best.toolkit)}" if best.toolkit and len(driver) < 2 else ""
        verdict.warnings.append(
            f"has no cubin for {dotted(gpu)}: the driver will compile its {best.arch} PTX at first use, "
            f"which takes time and may run slower{needs}"
        )
    if lacking := routes.count(None):
        # A few kernels for special GPUs are usual, and their callers know when to avoid them.
        (verdict.unknowns if 2 * lacking > len(routes) else verdict.warnings).append(
            f"{lacking} of the {len(routes)} kernel modules in {binary.name} have no code for "
            f'{dotted(gpu)}; calling one fails with "no kernel image is available"'
        )


def _judge(binary: Binary, gpu: Pair, contents: Contents, machine: Machine) -> Verdict:
    verdict = Verdict()
    check_kernels(binary, gpu, machine.driver, verdict)
    major = binary.cuda_major or next(iter(contents.claims.cuda), None)
    if major is None:
        verdict.unknowns.append(f"neither the name nor {binary.name} says which CUDA it was built with")
    elif binary.uses_torch and machine.cuda and major != machine.cuda[0]:
        verdict.refusals.append(f"was built with CUDA {major}, and torch with CUDA {dotted(machine.cuda)}")
    elif machine.driver and major > machine.driver[0]:
        floor = f" ({DRIVER_FLOORS[major]} or newer)" if major in DRIVER_FLOORS else ""
        verdict.refusals.append(
            f"needs a driver for CUDA {major}{floor}, and the driver supports up to {dotted(machine.driver)}"
        )
    else:
        check_libraries(binary, contents, machine, verdict)
    return verdict


def _badness(verdict: Verdict) -> tuple[int, ...]:
    return len(verdict.refusals), len(verdict.unknowns), verdict.route != "cubin", len(verdict.warnings)


def _route(module: Module, gpu: Pair, driver: tuple[int, ...]) -> Route | None:
    if any(not image.is_ptx and image.arch.cubin_runs_on(gpu) for image in module):
        return "cubin"
    return "ptx" if any(_ptx_loads(image, gpu, driver) for image in module) else None


def _ptx_loads(image: Image, gpu: Pair, driver: tuple[int, ...]) -> bool:
    return image.is_ptx and image.arch.ptx_runs_on(gpu) and (image.toolkit or ())[: len(driver)] <= driver


def _no_image(binary: Binary, gpu: Pair, driver: tuple[int, ...]) -> str:
    start = f"has no kernel image for {dotted(gpu)}: its cubins are {listed(binary.cubins)}, and"
    too_new = [image.toolkit or () for image in binary.images if _ptx_loads(image, gpu, ())]
    if too_new:
        return f"{start} its PTX needs a driver for CUDA {dotted(min(too_new))}, not {dotted(driver)}"
    return f"{start} its PTX is for {listed(binary.ptx)}" if binary.ptx else f"{start} it has no PTX"
