"""ONNX's own node tests for every operator that the native engine claims."""

import importlib
import pkgutil
import warnings

import numpy
import onnx
import pytest
from models.nets import expected
from onnx.backend.test.case import node as onnx_cases

from numweld.models import ModelError, load
from numweld.models.native.program import KNOWN

# It counts what ceil_mode adds as padding. ONNX's other such cases do not, and nor does ONNX Runtime.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# All that the engine may refuse a case for. Such a model goes to ONNX Runtime.
LIMITS = "neither float32 nor float16|second output|training mode|not one matrix|a type other than"


def cases_of(operator):
    """Importing one of ONNX's modules makes its cases. Importing all, as its own collector does, takes far longer."""
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(onnx_cases.__path__):
            if operator.lower() in (name := module.name.replace("_", ""), f"{name}alization"):
                importlib.import_module(f"{onnx_cases.__name__}.{module.name}")
    return [case for case in onnx_cases._NodeTestCases if [n.op_type for n in case.model.graph.node] == [operator]]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.mark.parametrize("operator", sorted(KNOWN))
def test_onnx_s_node_cases(operator, tmp_path):
    passed = 0
    for case in cases_of(operator):
        (inputs, outputs), model = case.data_sets[0], onnx.ModelProto.FromString(case.model.SerializeToString())
        for port, value in zip(model.graph.input[1:], inputs[1:], strict=True):  # In a network these are weights.
            model.graph.initializer.append(onnx.numpy_helper.from_array(numpy.asarray(as_array(value)), port.name))
        onnx.save(model, tmp_path / "case.onnx")
        try:
            task = load(tmp_path / "case.onnx", engine="native").task()
        except ModelError as error:
            assert pytest.ExceptionInfo.from_exception(error).match(LIMITS), case.name
            continue
        if case.name == DISPUTED:
            outputs = expected(tmp_path / "case.onnx", *inputs).values()
        for got, wanted in zip(task.run([as_array(inputs[0])]).values(), map(as_array, outputs), strict=True):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
            numpy.testing.assert_allclose(got, wanted, case.rtol, max(case.atol, 1e-6), err_msg=case.name)
        passed += 1
    assert passed
