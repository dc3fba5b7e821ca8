"""Calls of other libraries, each a function of a row count. Run as a script, it writes what each gives or raises.

The tests run it on NumPy, under `numweld run`, and with its import changed to `import numweld as np`.
"""

import ctypes
import functools
import hashlib
import io
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import h5py
import numba
import numpy as np
import onnx.parser
import onnxruntime
import orjson
import pandas as pd
import skimage.transform
import strict
from matplotlib.figure import Figure
from numba.experimental import jitclass
from scipy import integrate, sparse
from scipy.sparse.linalg import LinearOperator, cg, eigsh
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.utils import check_random_state


def table(n, columns=3):
    """It is still pending when it is large."""
    return (np.arange(n * columns) * 7 % 11 + 1.0).reshape(n, columns)


def keys(n):
    return np.arange(3 * n) % 3


def case_boxplot(n):
    return len(Figure().subplots().boxplot(table(n))["boxes"])


def case_hist(n):
    return Figure().subplots().hist(table(n), 4)[0]


def case_violinplot(n):
    return len(Figure().subplots().violinplot(table(n), points=3)["bodies"])


def case_bytes(n):
    return bytes(keys(n).astype(np.int32)), bytearray(keys(n))


def case_empty_frame(n):
    return pd.DataFrame(table(n)[:0]).shape


def case_shuffle(n):
    x = table(n)
    check_random_state(0).shuffle(x)
    return x + 1


def case_groupby(n):
    return pd.DataFrame(table(3 * n)).groupby(keys(n)).sum().to_numpy()


def case_unique(n):
    return pd.unique(keys(n))


def case_frame_minus_array(n):
    return (pd.DataFrame(table(n)) - table(n) * 2).to_numpy()


def case_frame_of_a_dict(n):
    frame = pd.DataFrame({"key": keys(n), "x": table(n).ravel()})
    frame["y"] = keys(n) * 2
    frame.loc[keys(n) > 1, "x"] = 0
    frame["y"] += keys(n)
    return frame[keys(n) > 0].groupby("key").agg(np.sum).to_numpy()


def case_the_callers_variables(n):
    wanted = keys(n)[:2]  # noqa: F841
    return len(pd.DataFrame({"key": keys(n)}).query("key in @wanted", local_dict=None, engine="python"))


def case_grid_search(n):
    search = GridSearchCV(Ridge(), {"alpha": np.logspace(-1, 1, 2)}, cv=2)
    return search.fit(table(n), table(n)[:, 0] * 2).best_params_["alpha"]


def case_eigsh(n):
    return np.sort(eigsh(np.diag(np.arange(min(n, 200)) + 1.0), k=2)[0]).round(6)


def case_sparse_indexing(n):
    i = np.arange(3 * n)
    return sparse.eye(3 * n, format="csr")[i, i].sum()


def case_hough_line(n):
    return skimage.transform.hough_line(table(n // 10, 30) > 10, np.linspace(0, 1, 3))[0]


def case_read_direct(n):
    x = table(n) * 0
    before = x + 1
    with h5py.File(io.BytesIO(), "w") as file:
        file["data"] = table(n)
        file["data"][1:] = table(n)[:-1] * 5
        file["data"].read_direct(x)
    return before, x + 1


def case_opencv(n):
    image = table(n // 10, 30).astype(np.uint8)
    blurred = cv2.GaussianBlur(image, (3, 3), 0)
    assert cv2.rectangle(image, (0, 0), (5, 1), 200) is image
    return blurred, image + 1, cv2.merge([image, image + 1])


def case_opencv_by_way_of_the_standard_library(n):
    images = [table(n // 10, 30).astype(np.uint8) + k for k in range(2)]
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(cv2.flip, images[0], 0).result()
    return later, list(map(cv2.transpose, images)), functools.partial(cv2.flip, flipCode=1)(images[1])


def case_onnx_runtime(n):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (double[N, 3] x) => (double[N, 3] y) { y = Add(x, x) }'
    return onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString()).run(None, {"x": table(n)})


@numba.njit
def _doubled(x):
    return x * 2


@numba.njit(fastmath=False)
def _counted(n):
    made = np.zeros(n) + OFFSETS[1]
    for k in range(n):
        made[k] += _doubled(k) + np.sqrt(4.0)
    return made


OFFSETS = np.arange(3.0)


@jitclass([("values", numba.float64[:, :])])
class _Bag:
    def __init__(self, values):
        self.values = np.copy(values)

    @property
    def total(self):
        return np.sum(self.values)


def case_numba_compiles_a_class(n):
    return _Bag(table(n)).total


def case_numba_is_given_an_array(n):
    return _doubled(table(n))


def case_numba_makes_an_array(n):
    return _counted(n)


def case_orjson(n):
    return orjson.dumps({"x": [table(n)]}, option=orjson.OPT_SERIALIZE_NUMPY)


def case_buffers(n):
    file, x = io.BytesIO(), table(n)
    file.write(x)
    memoryview(x)[0, 1] = 99.0
    return file.getvalue(), hashlib.sha256(x + 1).hexdigest(), x * 2


def case_ctypes(n):
    x, y = table(n), table(n) * 0
    np.ctypeslib.as_ctypes(x)[0][1] = 99
    pointer = np.ctypeslib.ndpointer(np.float64, flags="C")
    move = ctypes.CDLL(None).memmove
    move.argtypes = pointer, pointer, ctypes.c_size_t
    move(y, x, x.nbytes)
    return y + 1


def case_a_class_with_array(n):
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return np.array(table(n), dtype)

    return np.asarray(Holder()) + 1, np.sum(Holder())


def case_subclasses(n):
    class Tagged(np.ndarray):
        def __getitem__(self, key):
            return np.ndarray.__getitem__(self, key)

    tagged = table(n).view(Tagged)
    plain = [x.view(np.ndarray) for x in (tagged, np.ma.masked_less(table(n), 3))]
    return type(tagged[1:] + 1).__name__, type(table(n) + tagged).__name__, [type(x) is np.ndarray for x in plain]


def case_overrides(n):
    class Unit(np.lib.mixins.NDArrayOperatorsMixin):
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc is np.add

        def __array_function__(self, function, types, args, kwargs):
            return {np.sum: "sum"}.get(function), function is np.sum

    return np.add(Unit(), 1), table(n) + Unit(), Unit() + 1, np.sum(Unit()), np.subtract(table(n), Unit())


def case_types(n):
    return [type(x) is np.ndarray for x in (np.array(["a"] * n), table(n), pd.Series([1]).to_numpy()[:0] + table(1, 1))]


def case_a_view_of_its_own_class(n):
    return table(n).view(table(n).__class__)


def case_metaclasses(n):
    assert all(type(x) is type for x in (np.ndarray, np.ufunc, np.random.Generator))


def case_pickles(n):
    kept = np.add.reduce, np.add, np.sum, np.ndarray.sum, np.random.default_rng
    return [pickle.loads(pickle.dumps(x)) == x for x in kept], pickle.loads(pickle.dumps(table(n)))


def case_attributes(n):
    x, y = np.arange(3 * n), table(n)
    x.resize(3 * n + 2)
    return x, y.flat[y.ravel() > 5], y.flags == y.flags, np.__config__.__name__


def case_callbacks(n):
    operator = LinearOperator((3 * n, 3 * n), lambda x: np.asarray(x) * table(n).ravel(), dtype=float)
    solved = integrate.solve_ivp(lambda t, y: -table(n).ravel(), (0, 1), table(n).ravel(), first_step=1).y[:, -1]
    return cg(operator, np.ones(3 * n))[0].round(4), solved.round(6)


def case_a_strict_library(n):
    """`strict` demands NumPy's exact class, and never asks for it by `isinstance`."""
    x, results, box = table(n), {"first": [table(n)]}, strict.Box()
    before, first = x + 1, results["first"][0]
    strict.fill(x, 2, into=results)
    assert results["first"][0] is first
    box.data, box[keys(n)] = x, x
    box += x
    given = strict.call(lambda: table(n) * 3), strict.call(functools.partial(table, n)), box - x, box[keys(n)], box < x
    return before, x + 1, first + 1, sorted(results), given


def case_a_rare_call_in_a_long_loop(n):
    total = 0
    for step in range(1000):
        total += abs(step) * step
        total += strict.total(table(n)) if step == 900 else step
        if step == 950:
            total += strict.total(table(n))
    return total


def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    return hashlib.sha256(value).hexdigest() if isinstance(value, (bytes, bytearray)) else value


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    outcomes = {}
    for name, case in list(globals().items()):
        for rows in map(int, sys.argv[2:]) if name.startswith("case_") else ():
            try:
                outcomes[name[5:], rows] = plain(case(rows))
            except Exception as error:
                outcomes[name[5:], rows] = RuntimeError(f"{type(error).__name__}: {error}")
    with open(sys.argv[1], "wb") as file:
        pickle.dump(outcomes, file)
