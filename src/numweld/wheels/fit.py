"""Whether a wheel runs on a machine: first from its name, to save a download, and then from its contents."""

from packaging.specifiers import SpecifierSet

from numweld.wheels.archs import dotted, listed
from numweld.wheels.contents import Contents
from numweld.wheels.fit_gpu import NO_GPU, check_gpu_code
from numweld.wheels.fit_torch import check_named_torch, check_torch
from numweld.wheels.labels import Claims
from numweld.wheels.links import Link
from numweld.wheels.machine import Machine
from numweld.wheels.names import WheelName
from numweld.wheels.verdict import Verdict


def judge_link(link: Link, machine: Machine) -> Verdict:
    """From all that is known before a download: the name, and the Python that an index says the file needs."""
    verdict = judge_name(link.name, machine)
    if link.requires_python:
        _check_python(link.requires_python, machine, verdict)
    return verdict


def judge_name(name: WheelName, machine: Machine) -> Verdict:
    """Refuse only what the name alone rules out. The route is the best that the name allows."""
    verdict, claims = Verdict(), name.claims
    _check_tags(name, machine, verdict)
    _check_backend(claims, machine, verdict)
    if name.project != "torch":
        check_named_torch(name, machine, verdict)
        _check_named_cuda(claims, machine, verdict)
    if claims.backend is None:
        _check_named_archs(claims, machine, verdict)
    return verdict


def judge_contents(contents: Contents, machine: Machine) -> Verdict:
    """Names can be wrong, so the name's claims count only where the binaries give no answer."""
    verdict, claims = Verdict(), contents.claims
    if contents.name:
        _check_tags(contents.name, machine, verdict)
    _check_python(contents.metadata.requires_python, machine, verdict)
    if contents.gpu_binaries:
        check_gpu_code(contents, machine, verdict)
    else:
        _check_claims_alone(contents, machine, verdict)
    if contents.metadata.project != "torch":
        check_torch(contents, machine, verdict)
    if claims.cuda and contents.cuda_majors and claims.cuda[0] not in contents.cuda_majors:
        found = " and ".join(map(str, sorted(contents.cuda_majors)))
        verdict.warnings.append(f"its name says CUDA {dotted(claims.cuda)}, but its binaries are for CUDA {found}")
    return verdict


def _check_claims_alone(contents: Contents, machine: Machine, verdict: Verdict) -> None:
    claims = contents.claims
    _check_backend(claims, machine, verdict)
    _check_named_cuda(claims, machine, verdict)
    if claims.archs:
        _check_named_archs(claims, machine, verdict)
        verdict.warnings.append(f"no GPU code was found in it, though its name says {listed(claims.archs)}")
        if verdict.route == "ptx":
            gpus = " and ".join(map(dotted, machine.capabilities))
            verdict.refusals.append(f"built for {listed(claims.archs)}, and holds no PTX for {gpus}")
    elif contents.unread:
        count, example = len(contents.unread), contents.unread[0]
        verdict.unknowns.append(f"its GPU code may be in files that are not read, such as {example} ({count} in all)")


def _check_python(required: SpecifierSet, machine: Machine, verdict: Verdict) -> None:
    if not required.contains(machine.python, prereleases=True):
        verdict.refusals.append(f"needs Python {required}, not {machine.python}")


def _check_tags(name: WheelName, machine: Machine, verdict: Verdict) -> None:
    if name.tags.isdisjoint(machine.tags):
        verdict.refusals.append(f"built for {name.tag_text}, not {machine.tags[0]}")


def _check_backend(claims: Claims, machine: Machine, verdict: Verdict) -> None:
    wants_cuda = machine.capabilities and not (claims.torch and machine.torch_lacks_cuda)
    if claims.backend and (wants_cuda or claims.backend != "cpu"):
        verdict.refusals.append(f"is a build for {claims.backend.upper()}, not for CUDA")


def _check_named_cuda(claims: Claims, machine: Machine, verdict: Verdict) -> None:
    if not claims.cuda:
        return
    major, label = claims.cuda[0], f"built for CUDA {dotted(claims.cuda)}"
    if not machine.capabilities:
        verdict.refusals.append(NO_GPU)
    elif machine.cuda and major != machine.cuda[0] and (claims.torch or major not in machine.runtimes):
        verdict.refusals.append(f"{label}, not {machine.cuda[0]}.x")
    elif machine.driver and major > machine.driver[0]:
        verdict.refusals.append(f"{label}, and the driver supports up to {dotted(machine.driver)}")


def _check_named_archs(claims: Claims, machine: Machine, verdict: Verdict) -> None:
    verdict.route = "cubin"
    if claims.archs and not machine.capabilities:
        verdict.refusals.append(NO_GPU)
    for gpu in machine.capabilities if claims.archs else ():
        if any(arch.cubin_runs_on(gpu) for arch in claims.archs):
            continue
        verdict.route = "ptx"
        if not any(arch.ptx_runs_on(gpu) for arch in claims.archs):
            why = "an older GPU" if all(arch.capability > gpu for arch in claims.archs) else "another GPU"
            verdict.refusals.append(f"built for {listed(claims.archs)}, which cannot run on {why} ({dotted(gpu)})")
