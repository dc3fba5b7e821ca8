"""A small torch CUDA extension, which the tests take through build, index, install and import."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="weld-axpy",
    version="0.3",
    ext_modules=[CUDAExtension("weld_axpy", ["binding.cpp", "axpy.cu"], extra_compile_args={"cxx": ["-O0", "-g0"]})],
    cmdclass={"build_ext": BuildExtension},
    install_requires=["torch"],
)
