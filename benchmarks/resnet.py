"""ResNet-50 in float16 on a GPU: the native engine beside torch eager and torch.compile. Needs torch and torchvision.

The network is exported unfolded, with seeded weights and random batch-norm statistics. Inputs are resident, and each
time is the median from the call until the device is idle. Errors are relative to torch's float32 output, by norm.
"""

import argparse
import copy
import tempfile
import warnings
from pathlib import Path

import numpy
import timing
import torch
import torchvision

import numweld
from numweld.models import load
from numweld.tasks import Worker

REPEATS = 200


def seeded_network():
    torch.manual_seed(0)
    network = torchvision.models.resnet50().eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.4, 1.0)
            module.bias.data.normal_(0, 0.1)
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
    return network.requires_grad_(False)


def export(network, path):
    names = {"input_names": ["image"], "output_names": ["logits"]}
    free = {"image": {0: "batch"}, "logits": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(network, example, path, dynamo=False, do_constant_folding=False, dynamic_axes=free, **names)


def measure(name, run, wanted, baseline=None):
    """`run` gives the logits. Returns the median in seconds."""
    (first,) = timing.seconds(run, 1)
    # torch waits for every stream of the device, numweld's too.
    median = timing.median(run, REPEATS, warm_up=20, wait=lambda values: torch.cuda.synchronize())
    logits = run()
    got = logits.float().cpu().numpy() if isinstance(logits, torch.Tensor) else numweld.to_numpy(logits)
    error = numpy.linalg.norm(got - wanted) / numpy.linalg.norm(wanted)
    gain = (baseline or median) / median
    print(f"{name:36}{len(wanted):6}{median * 1000:9.3f}{gain:9.2f}{error:10.1e}{first:9.1f}", flush=True)
    assert error < 1e-2, "the outputs do not match"
    return median


def compare(network, batch, tasks, with_compile):
    image = torch.randn(batch, 3, 224, 224)
    host, resident = image.numpy(), numweld.asarray(image.numpy(), device="cuda")
    wanted = network(image.cuda()).cpu().numpy()
    half = copy.deepcopy(network).half().to(memory_format=torch.channels_last)
    image = image.cuda().half().contiguous(memory_format=torch.channels_last)
    eager = measure("torch eager, channels last", lambda: half(image), wanted)
    for name, (task, is_resident) in tasks.items():
        measure(name, lambda task=task, x=resident if is_resident else host: task.run(x)["logits"], wanted, eager)
    if with_compile:
        compiled = torch.compile(half, dynamic=False, options={"freezing": True, "triton.cudagraphs": True})
        measure("torch.compile, frozen, CUDA graphs", lambda: compiled(image), wanted, eager)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which starts slowly")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    network = seeded_network()
    with tempfile.TemporaryDirectory() as folder, Worker("benchmark") as worker, torch.no_grad():
        export(network, path := Path(folder, "resnet50.onnx"))
        tasks = {
            "numweld": (load(path, engine="native", dtype="float16").task(), True),
            "numweld in a worker, host to host": (worker.load(path, engine="native", dtype="float16").task(), False),
        }
        print(torch.cuda.get_device_name(), "- torch", torch.__version__, "- cuDNN", torch.backends.cudnn.version())
        print(f"{'':36}{'Batch':>6}{'ms':>9}{'× eager':>9}{'Error':>10}{'First, s':>9}")
        for batch in options.batches:
            compare(network.cuda(), batch, tasks, not options.no_compile)


if __name__ == "__main__":
    main()
