"""Our arrays beside real NumPy arrays, files, other libraries, threads and processes."""

import importlib.util
import io

import numpy
import pytest
from oracle import LARGE, assert_same, check, run_python, sample

import numweld as np
from numweld.arrays.core.array import Array

sizes = pytest.mark.parametrize("n", [10, LARGE])


@sizes
def test_an_export_shares_memory_both_ways_while_it_lives(either_way, n):
    x = np.arange(n) * 2
    before = x + 1
    host = numpy.asarray(x)
    host[0] = 50
    after = x + 1
    host[0] = 60
    x[1:] += 1
    assert (before[0], after[0], x[0], host[1]) == (1, 51, 60, 3)
    assert numpy.asarray(x).ctypes.data == host.ctypes.data


def test_fusion_resumes_after_the_last_export():
    x = np.arange(LARGE) * 2.0
    part = numpy.asarray(x)[5:]
    del part
    with np.profile() as profile:
        y = (x + 1) * 2 - x
    assert profile.kernels == 1 and y[1] == 4


@sizes
def test_asarray_shares_on_the_cpu(either_way, n):
    host = numpy.ones(n)
    with np.Device("cpu"):
        x = np.asarray(host)
    y = x * 3
    x += 1
    host[0] = 7
    assert (y[0], host[1], x[0]) == (3, 2, 7)


@sizes
def test_numpys_own_functions_take_our_arrays(either_way, n):
    x, host = np.arange(n) + 0.0, numpy.arange(n) + 0.0
    for result in (numpy.add(host, x), host + x, numpy.concatenate([x, host])[:n] * 2, numpy.float64(2) * x):
        assert n < LARGE or isinstance(result, Array)
        assert_same(result, host * 2)
    host += x
    assert type(host) is numpy.ndarray and host[3] == 6
    assert x.__array_namespace__() is np
    numpy.testing.assert_array_equal(x, host / 2)
    np.testing.assert_equal(x, x + 0)


@sizes
def test_dlpack_with_numpy(either_way, n):
    if not numpy.from_dlpack(numpy.ones(1)).flags.writeable:
        pytest.skip("this NumPy takes every DLPack array as read-only")
    with np.Device("cpu"):
        x = np.zeros(n) + 1
    host = numpy.from_dlpack(x)
    host[0] = 5
    back = np.from_dlpack(host)
    back[1] = 6
    assert x.tolist()[:3] == [5, 6, 1]


def test_the_buffer_protocol(either_way):
    x = np.arange(LARGE, dtype="uint8") + 1
    memoryview(x)[0] = 9
    assert bytes(x[:3]) == b"\x09\x02\x03"


@sizes
def test_masked_arrays_and_matrices(either_way, n):
    def program(np, a):
        masked = np.ma.masked_less(a, 0)
        return [(masked + a).sum(), (a * masked).count(), np.mean(masked), np.matrix(a[:4]).T.shape]

    check(program, sample(n), rtol=1e-12)


@sizes
def test_numpys_random_streams(either_way, n):
    def program(np):
        np.random.seed(3)
        first, rng, old = np.random.rand(n), np.random.default_rng(5), np.random.RandomState(7)
        return (
            first,
            numpy.random.rand(),
            np.random.randint(0, 9, n),
            rng.normal(first, 2),
            rng.permutation(n),
            old.randn(n),
        )

    check(program)
    assert isinstance(np.random.default_rng(1).random(n), Array)
    assert isinstance(numpy.random.default_rng(), np.random.Generator)


@sizes
def test_files(either_way, n, tmp_path):
    def program(np, a):
        np.save(tmp_path / "a.npy", a * 2)
        np.savez(tmp_path / "b.npz", a, named=a + 1)
        np.savetxt(tmp_path / "c.txt", a[:50] - 1)
        (a + 2).tofile(tmp_path / "d.bin")
        with np.load(tmp_path / "b.npz") as archive:
            found = [archive["arr_0"] + a, archive["named"]]
        table = np.genfromtxt(io.StringIO("1,,3\n4,5,6"), delimiter=",")
        return (
            found,
            np.load(tmp_path / "a.npy"),
            np.loadtxt(tmp_path / "c.txt"),
            np.fromfile(tmp_path / "d.bin"),
            table,
        )

    check(program, sample(n))


@sizes
def test_memory_maps_write_through(either_way, n, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(n))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r+")
    mapped += np.ones(n)
    np.multiply(mapped, np.full(n, 3), out=mapped)
    np.asarray(mapped)[1:] += 1
    mapped.flush()
    assert numpy.load(tmp_path / "a.npy")[:2].tolist() == [3, 4]


@sizes
def test_scipy(either_way, n):
    pytest.importorskip("scipy")
    from scipy import integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats

    def program(np, a):
        out, t = np.zeros_like(a), np.linspace(0, 1, len(a))
        ndimage.gaussian_filter(a * 2, 1, output=out)
        solved = integrate.solve_ivp(lambda t, y: -np.sin(y), (0, 1), np.ones(3)).y
        best = optimize.minimize(lambda p: np.sum((p - a[:3]) ** 2), np.zeros(3)).x
        drawn = stats.norm.rvs(size=3, random_state=np.random.default_rng(1))
        spline = interpolate.CubicSpline(t, a)(t[:5] / 2)
        product = sparse.eye(len(a)).tocsr() @ (a + 1)
        return (
            out + 1,
            solved,
            best,
            drawn,
            spline,
            product,
            special.erf(a),
            signal.convolve(a, a[:3]),
            linalg.expm(a[:4].reshape(2, 2)),
        )

    check(program, sample(n), rtol=1e-6, atol=1e-6)


@sizes
def test_pandas(either_way, n):
    pandas = pytest.importorskip("pandas")

    def program(np, a):
        frame = pandas.DataFrame({"x": a * 2, "group": np.arange(len(a)) % 3})
        frame["y"] = np.exp(frame["x"]) + a
        frame["z"] = np.where(frame["x"] > 0, a, 0)
        assert type(a + frame["x"]) is type(np.log(frame["y"])) is pandas.Series
        frame.loc[a > 1, "y"] = frame["x"][a > 1] + frame.iloc[a > 1, 0] + frame.loc[a > 1]["z"]
        table = pandas.DataFrame(a.reshape(-1, 2), columns=["p", "q"])
        return frame.groupby("group").mean().to_numpy(), frame[a > 0].to_numpy(), np.mean(frame["y"]), table.to_numpy()

    check(program, sample(n), rtol=1e-12)


@sizes
def test_matplotlib(either_way, n):
    figures = pytest.importorskip("matplotlib.figure")

    def program(np, a):
        figure = figures.Figure((3, 2), 40)
        line, image, counts, contours = figure.subplots(2, 2).flat
        line.plot(np.arange(100)[: len(a)], a[:100] * 2)
        line.scatter(a[:9], a[1:10], c=a[:9] + 1)
        image.imshow(abs(a).reshape(2, -1))
        counts.hist(a[a > 0])
        contours.contourf(*np.meshgrid(np.arange(5.0), np.arange(2.0)), a[:10].reshape(2, 5))
        picture = io.BytesIO()
        figure.savefig(picture, format="raw")
        return picture.getvalue()

    check(program, sample(n))


@pytest.mark.parametrize("n", [60, 9000])
def test_scikit_learn(either_way, n):
    pytest.importorskip("sklearn")
    from sklearn import cluster, linear_model, model_selection, preprocessing, tree

    def program(np, x):
        y = (x[:, 0] + x[:, 1] > 0).astype(int)
        train, test, labels, _ = model_selection.train_test_split(x, y, random_state=np.random.RandomState(0))
        scaled = preprocessing.StandardScaler().fit_transform(train)
        centres = cluster.KMeans(2, n_init=1, random_state=np.random.RandomState(0)).fit(x * 2).cluster_centers_
        guessed = tree.DecisionTreeClassifier(max_depth=2, random_state=0).fit(train, labels).predict(test)
        return linear_model.LogisticRegression().fit(scaled, labels).coef_, centres, guessed

    check(program, sample((n, 4)), rtol=1e-6, atol=1e-9)


def test_work_after_the_main_thread_has_ended():
    code = """
        import atexit, threading, numweld as np
        def late():
            print(np.fft.fft(np.array(np.random.rand(1024, 1024)) * 0 + 1).sum().real)
        threading.Thread(target=lambda: (threading.main_thread().join(), late())).start()
        atexit.register(late)
    """
    assert run_python(code).split() == ["1048576.0"] * 2


@sizes
def test_a_cpu_array_of_a_library_that_also_has_gpu_arrays(either_way, n):
    class Either:
        """As JAX's and torch's arrays are: the class has the interface, and an instance on the CPU does not."""

        @property
        def __cuda_array_interface__(self):
            raise AttributeError("it is on the CPU")

        def __array__(self, dtype=None, copy=None):
            return numpy.arange(n)

    check(lambda np, x: (np.asarray(Either()), x + Either(), np.concatenate([x, Either()])), sample(n))


@sizes
def test_jax_arrays_are_read_and_never_changed(n):
    code = f"""
        import jax, numpy, numweld as np, pytest
        for device in {{*jax.devices("cpu"), *jax.devices()}}:
            theirs = jax.device_put(numpy.arange({n}, dtype="float32"), device)
            assert numpy.asarray(np.ones({n}) + theirs)[5] == 6 and np.asarray(theirs)[5] == 5
            for take in [np.asarray, np.from_dlpack] * (device.platform != "cpu" or np.Device() == "cpu"):
                ours = take(theirs)
                with pytest.raises(ValueError, match="read-only"):
                    ours += 1
            assert theirs[5] == 5
    """
    if importlib.util.find_spec("jax") is None:
        pytest.skip("needs JAX")
    run_python(code, XLA_PYTHON_CLIENT_PREALLOCATE="false")
