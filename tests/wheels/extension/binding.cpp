// Importing the module registers torch.ops.weld_axpy.axpy_. torch/extension.h would take a minute to compile.
#include <Python.h>

#include <ATen/core/Tensor.h>
#include <torch/library.h>

const char* launch_axpy(float a, const float* x, float* y, long n);

static void axpy_(at::Tensor y, double a, at::Tensor x) {
    TORCH_CHECK(x.is_cuda() && y.is_cuda(), "axpy_ needs CUDA tensors, got ", x.device(), " and ", y.device());
    const char* failure = launch_axpy(a, x.data_ptr<float>(), y.data_ptr<float>(), y.numel());
    TORCH_CHECK(failure == nullptr, "axpy_ did not launch: ", failure);
}

TORCH_LIBRARY(weld_axpy, library) { library.def("axpy_(Tensor(a!) y, float a, Tensor x) -> ()", axpy_); }

PyMODINIT_FUNC PyInit_weld_axpy() {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "weld_axpy", nullptr, -1, nullptr};
    return PyModule_Create(&module);
}
