"""Calls of NumPy's functions as programs write them, on the arrays that `arrays()` names."""

import numpy
from oracle import sample


def arrays():
    holes = sample((200, 300), seed=5)
    holes[::7, ::5] = numpy.nan
    return {
        "a": sample((200, 300)),
        "b": sample((200, 300), seed=1),
        "f": numpy.asfortranarray(sample((200, 300), "float32", seed=2)),
        "i": sample((200, 300), "int64"),
        "v": sample(60000, seed=3),
        "z": sample((200, 300), "complex128"),
        "n": holes,
        "s": sample((200, 200), seed=6) + 80 * numpy.eye(200),
        "t": sample((30, 40, 50), seed=7),
    }


# Kernels alone, with NumPy's bits.
EXACT = """
np.zeros((300, 200), 'i2', 'F'), np.ones(70000, bool), np.full((300, 200), 1 + 2j), np.full(70000, 3.7, int)
np.zeros_like(f), np.ones_like(t.transpose(1, 2, 0), 'f2'), np.full_like(i, 2.5), np.zeros_like(f, shape=(400, 300))
np.arange(70000), np.arange(5, -70000, -1), np.arange(0.3, 900, 0.01), np.arange(0, 7000, 0.1, dtype='f4')
np.arange(70000, dtype='i4'), np.linspace(-1, 3, 70001), np.linspace(0, 1, 70000, False, True, 'f4')
np.eye(300), np.eye(200, 400, 3, int), np.identity(300), np.tri(300)
np.tri(200, 400, -3, bool), np.tril(a, 2), np.triu(t), np.diag(v[:300])
np.meshgrid(v[:300], v[:200]), np.meshgrid(v[:30], v[:40], v[:50], indexing='ij'), np.indices((200, 300))
np.mgrid[:300, 2:400], np.mgrid[-1:1:300j, 0:20:0.1], np.mgrid[9:-70000:-1], np.mgrid[:40, :50, 0:1:30j]
np.fromfunction(lambda y, x: y * 2 + x, (200, 300))
np.array(f), np.array(f, order='C'), np.array(a, 'f4', ndmin=3), np.asfortranarray(a), np.ascontiguousarray(f)
np.asarray(a) is a, np.asarray(a, 'f8') is a, a.astype(float, copy=False) is a, np.copy(f), f.copy(), f.astype(int)
np.array([a + 1, b + 1]), np.array([[v + 1, v], [v, v]])
a.reshape(-1, 25), f.reshape(-1), a.reshape(300, 200, order='F'), f.ravel('K'), f.flatten('A'), t[:, ::2].ravel('K')
np.transpose(t, (2, 0, 1)), t.swapaxes(0, 1), np.moveaxis(t, 0, -1), t.mT, np.expand_dims(a, 1), a[:, None].squeeze()
np.flip(t), np.fliplr(a), np.rot90(a), a.diagonal(3), np.diag(a), np.broadcast_to(v, (2, 60000))
np.split(a, 4), np.array_split(v, [5, 90]), np.hsplit(a, 3), np.unstack(t)[:2], np.atleast_3d(a), np.atleast_2d(v, 3)
np.broadcast_arrays(a, b[0]), np.lib.stride_tricks.sliding_window_view(v, 3).max(1)
np.lib.stride_tricks.as_strided(v, (20000, 5), (16, 8)) + 1
(a + 1).view('i8'), a.view('u1')[:, 7::8] + 1, (z + 1).view('f8') * 2, a.view(complex) + 1, (z * 2).real, (z * 2).imag
np.concatenate([a, f, i]), np.concatenate([f, f], 1), np.concatenate([a, v], None), np.stack([a, b], -1)
np.hstack([v, [1, 2]]), np.vstack([a, b[0]]), np.dstack([a, b]), np.column_stack([v, v]), np.append(a, b, 0)
np.roll(t, (1, -2), (0, 2)), np.roll(f, 7), np.roll(v, 70001), np.tile(a, (2, 1, 2)), np.repeat(f, 3, 0), a.repeat(2)
np.pad(a, 2), np.pad(f, ((0, 1), (3, 2)), constant_values=7), np.pad(t, 1, 'edge'), np.pad(a, 301, 'wrap')
np.pad(a, 3, 'reflect'), np.pad(v, (2, 0), 'symmetric')
np.where(a > 0, a, 0), np.where(i, f, 1j), np.where(a > 0, 1, 2.5), np.select([a > 1, b > 1], [i, f], -1)
np.clip(n, -1, 1), f.clip(max=0.5), np.clip(i, 0, None), np.clip(a, b, 2), np.clip(a, np.nan, 1), np.clip(a, 0, 1, a)
np.round(a, 2), f.round(), np.around(a * 100, -1), np.nan_to_num(n), np.isclose(a, b, 0.5), np.allclose(a, a)
np.diff(a), np.diff(i, 2, 0), np.diff(a > 0), np.diff(v, prepend=0), np.gradient(a, 0.5)
np.outer(v[:300], v[:200]), np.kron(a[:20, :20], b[:10, :10]), np.cross(v.reshape(-1, 3), [1.0, 2, 3])
np.polyval([1, -2, 0.5], v), np.array_equal(a, a.copy()), np.iscomplex(z), np.isposinf(a), z.conj(), np.fft.fftshift(a)
i.sum(), i.sum(0), i.prod(1, 'u2'), (a > 0).sum(1), i.sum(where=a > 0), i[a > 0].sum(), np.count_nonzero(i), i.trace()
a.max(), n.min(0), f.max(1, keepdims=True), t.min((0, 2)), i.max(initial=99), np.ptp(a, 1), (a > 3.9).any(0), i.all()
a.argmax(), f.argmin(), n.argmax(0), t.argmin(1, keepdims=True), np.nanmax(n, 1), np.nanargmin(n), z.max()
i.cumsum(), i.cumsum(0), i.cumprod(1), (a > 0).cumsum(1), i.mean(1), i.astype('i1').mean()
a[i % 200], a[:, [3, -1, 3] * 60], t[i[:3] % 30, :, i[3:6]], t[0, :, i], a[i % 200, i], a[..., None, i[0]], f[i[0]]
np.take(v, i), a.take(i[0] * 40, 1, mode='wrap'), np.take(f, i * 9999, mode='clip'), np.take_along_axis(a, i, 1)
np.ravel_multi_index((i % 5, i % 7), (5, 7)), i @ i.T, (a > 3) @ (b > 3).T
np.copyto(a, f), np.copyto(b, 1, where=i > 0), f.fill(2), np.putmask(i, i > 3, 0), np.fill_diagonal(s, 1)
"""

# Kernels alone, within rounding.
CLOSE = """
a.sum(), f.sum(0), t.sum((0, 2)), z.sum(1), np.nansum(n, 0), (1 + a / 99).prod(1), a.cumsum(0), v.cumsum(), z.cumsum(1)
a.mean(), f.mean(1), z.mean(0), t.mean((1, 2), keepdims=True), np.nanmean(n, 1), np.average(a, 1, abs(b))
a[a > 0].mean(), np.mean(f[b < -1]), n[b > 0].mean()
a.var(), f.std(0), z.var(1), i.std(1, ddof=1), np.var(t, (0, 1), correction=1), np.nanstd(n), np.trapezoid(a, dx=0.1)
np.linalg.norm(a), np.linalg.norm(z, axis=1), np.linalg.norm(v, 1), np.linalg.norm(t, np.inf, 2), np.linalg.norm(z)
v @ v, np.dot(v, v), np.vdot(z, z), np.inner(v, v), np.vecdot(z, a), np.angle(z), np.sinc(a), np.unwrap(a)
np.einsum('ij,ij->i', a, b), np.einsum('ii,ij->j', s, a), np.einsum('ijk->kj', t), np.einsum('...k,k', t, v[:50])
np.einsum('ij->ji', a), np.einsum('ii->i', s), np.einsum('i,j', v[:300], v[:200]), np.einsum('ij,ij,j', z, f, b[0])
"""

# With the device's library, and never on the host.
LIBRARY = """
np.sort(a), np.sort(n, 0), np.sort(f, None), np.sort(i, stable=True), np.sort(a > 0), a.sort(0)
np.argsort(v), f.argsort(0, 'stable'), np.argsort(i, None, stable=True), np.argsort(n, kind='stable')
np.median(a), np.median(f, 0), np.median(n, 1), np.median(i, (0, 1), keepdims=True)
np.percentile(v, 30), np.percentile(a, [5, 50, 95], 1), np.quantile(n, 0.3, 0), np.quantile(i, 0.2, method='nearest')
np.unique(i), np.unique(i, True, True, True), np.unique(np.round(n), return_counts=True), np.isin(i, [1, 2, 30])
np.searchsorted(np.sort(v), a), np.sort(v).searchsorted(0.5, 'right'), np.searchsorted([0, 1], n)
np.digitize(a, [0, 1])
np.bincount(abs(i).ravel()), np.bincount(i.ravel() % 9, v, 12), np.bincount(a.argmax(0).repeat(300))
np.histogram(a), np.histogram(f, 7, (-1, 2)), np.histogram(i, [-9, 0, 1, 49]), np.histogram(a, 5, None, True, b * b)
np.histogram2d(v, b.ravel(), 6)
np.nonzero(a > 3), np.where(i), np.flatnonzero(v > 0), np.argwhere(t > 3.9), a[a > 0], t[t[:, :, 0] > 0], a[:, b[0] > 0]
np.add.at(v, i, a), np.put_along_axis(a, i[:, :1], 7, 1), np.add.at(i[0], i % 300, 1)
np.interp(a, np.sort(v[:99]), v[99:198]), np.interp(n, [-1, 0, 2], [5, 1, 2], 0, 9)
np.convolve(v, [1, 2, 3.0]), np.convolve(v, v[:40], 'same'), np.correlate(z.ravel(), z[0, :4], 'same')
a @ b.T, f @ f.T, z @ a.T, a @ v[:300], v[:200] @ a, t @ t.mT, np.dot(t, a[:50]), np.dot(a[:, :40], t), np.inner(a, b)
np.tensordot(t, t, ([1, 2], [1, 2])), np.einsum('ij,kj->ik', a, b), np.cov(a), np.corrcoef(a), np.matmul(s, s, out=s)
np.linalg.solve(s, a), np.linalg.solve(s, v[:200]), np.linalg.inv(s), np.linalg.solve(s.astype('f4'), f)
np.linalg.solve(t[:, :40, :40] + 50 * np.eye(40), t), np.linalg.cholesky(s @ s.T), np.linalg.eigvalsh(s + s.T)
np.linalg.det(s / 80), np.linalg.slogdet(s), np.linalg.svdvals(a), np.linalg.matrix_power(s / 80, 3)
np.fft.fft(v), np.fft.ifft(z, axis=0), np.fft.fft(f, 256), np.fft.rfft(i, norm='ortho'), np.fft.irfft(z), np.fft.hfft(z)
np.fft.fft2(z), np.fft.ifft2(f), np.fft.rfft2(t), np.fft.irfft2(z), np.fft.irfft2(z, (200, 599)), np.fft.ihfft(a)
np.fft.fftn(t), np.fft.rfftn(t, (8, 64), (0, 2)), np.fft.irfftn(z, (128, 256), (0, 1)), np.fft.ifftn(t, axes=(1, 0))
np.fft.fft(z, out=z * 0), np.fft.irfft(z, 300, out=a * 0), np.dot(a, b.T, s), np.dot(a, v[:300], v[300:500])
np.concatenate([a + 1] * 20), np.std(a, 1, mean=b.mean(1, keepdims=True)), np.var(f, mean=f[:1, :1])
"""

# On a GPU, where no large array may cross the link. On the CPU, most are NumPy's own.
ON_THE_DEVICE = """
np.linalg.qr(a), np.linalg.qr(a.T, 'complete'), np.linalg.qr(f, 'r'), np.linalg.qr(z), np.linalg.qr(np.triu(s))
np.linalg.lstsq(v.reshape(-1, 6), b.ravel()[:10000]), np.linalg.lstsq(z.reshape(-1, 4), a.reshape(-1, 4)[:, :2], 0.1)
np.linalg.lstsq(i.reshape(-1, 3)[:, [0, 1, 1]], v[:20000]), np.linalg.lstsq(f.T.reshape(-1, 2), f.ravel()[:30000])
np.polyfit(v, a.ravel(), 5), np.polyfit(v, v * v + b.ravel(), 2, full=True), np.polyfit(v, a.ravel(), 1, w=v, cov=True)
np.vander(v, 4), np.vander(i.ravel(), 3, True), np.polyval(np.polyfit(v, np.sin(v), 3), v)
np.polynomial.polynomial.polyval(a, [1, -2, 3]), np.polynomial.chebyshev.chebval(v, [[1, 2], [3, 4], [5, 6]])
np.polynomial.legendre.legval2d(a, b, [[1, 2], [3, 4]]), np.polynomial.hermite.hermvander(v, 3)
np.polynomial.laguerre.lagfit(abs(v), a.ravel(), 3), np.polynomial.polynomial.polyfit(v, b.ravel(), [0, 2])
np.add.reduceat(v, [0, 5, 5, 3, 40000, 59999]), np.maximum.reduceat(n, [0, 7, 100], 1), np.add.reduceat(f, [2, 1])
np.add.reduceat(i.ravel(), np.arange(0, 60000, 3)), np.minimum.reduceat(v, np.sort(abs(i.ravel()) ** 2 * 20))
np.add.reduceat(a > 0, [9]), np.logical_or.reduceat(t > 3.9, [0, 3, 9], -2), np.multiply.reduceat(i, [0, 3], 1, 'u1')
np.lexsort((v, i.ravel() % 3)), np.lexsort(i.reshape(3, -1)), np.lexsort([n, i // 20], 0)
np.unique(i.reshape(-1, 2), True, True, True, 0), np.unique(np.floor(f.T.reshape(-1, 3)), axis=0)
np.union1d(i, i * 2), np.intersect1d(i, i * 3, return_indices=True), np.setxor1d(i, i + 9), np.setdiff1d(v, v[::2])
np.isin(v, v[::3], invert=True, kind='sort'), np.setdiff1d(i, [1, 2], True), np.intersect1d(v, v[::2], True)
np.compress(v > 0, a), f.compress(a[0] > 0, 1), np.extract(i, f), np.delete(v, i), np.delete(a, slice(3, 9, 2), 1)
np.choose(i % 3, [a, 7, f[0]]), np.choose(i, (f, 2.5), mode='wrap'), np.choose(i, [1, 2, 3], mode='clip')
np.put(v, i, a), b.put(i.ravel(), 2), np.unravel_index(abs(i), (3, 4, 5)), np.unravel_index(abs(i), [9, 9], 'F')
np.repeat(v, i.ravel() % 3), np.repeat(f, i[0] % 3, 1), np.resize(v, (300, 301))
np.nanmedian(n), np.nanpercentile(n, [5, 50]), np.nanquantile(f, 0.3), np.asarray_chkfinite(a), np.real_if_close(z)
np.piecewise(v, [v < -1, v > 1], [lambda x: x * x, 3, lambda x: -x]), np.place(a, b > 0, [1.0, 2, 3])
np.insert(v, 5, [1, 2]), np.insert(a, -2, b[:, 0], 1), np.insert(i, 0, 2.5, 0), np.insert(t, 40, t[0, :2, None], 1)
np.triu_indices(300, 1), np.tril_indices(200, -5, 400)
(np.matvec(t, a[:30, :50]), np.vecmat(z[:, 0], z)) if hasattr(np, 'matvec') else -a
"""

# By the general hand-off.
HANDED_OFF = """
t[t[..., 0] > 0].mean(), np.mgrid[:3, :2], np.ogrid[:300, :400]
np.linalg.eig(s + s.T), np.linalg.qr(s, 'raw'), np.linalg.lstsq(a.T, b[0], -1), np.linalg.svd(s + s.T, hermitian=True).S
np.delete(v, [1, 5]), np.insert(a, 2, 0, 1), np.trim_zeros(v), np.resize(v, (7, 9)), np.lexsort((v[:99], v[99:198]))
np.apply_along_axis(lambda row: row.max(), 1, a), np.vectorize(abs)(v[:50]), np.piecewise(v, [v > 0], [1, np.cos])
np.put(v, [1, 1, 7], [4, 5, 6]), np.place(a, a > 0, [1, 2]), b.partition(3) or b.sort(), np.fill_diagonal(s, v[:200])
np.mgrid[0:200, 0:1:300j], np.ogrid[0:5, 0:3], np.r_[v, 1, 2], np.c_[v, v], np.ix_(i[0], i[1])
a.tolist()[3][4], a.tobytes()[:16], a.item(5), a.item(2, 3), float(a[2, 3, ...]), repr(a), str(f), f"{v[0, ...]:.2f}"
np.packbits(a > 0), np.cumsum(a.astype('f2')), np.emath.sqrt(a), np.arcsin(z)
z ** z, np.polynomial.Legendre([1, 2])(v), np.fft.irfft2(z, (200, 300), out=a * 0)
np.array_split(v.astype(str), 2)[0][:3], a.astype(object)[0, 0], i.astype('M8[s]')[0, 0].item()
a.byteswap().view('>f8')[0, 0]
np.shares_memory(a, a[1]), np.shares_memory(a[0], a[1]), np.may_share_memory(a, b), np.shape(a), np.result_type(f, i)
np.copyto(i, a)
a.reshape(7, -1)
np.concatenate([a, t])
a @ b
a.sum(3)
np.zeros(-1)
np.linalg.solve(s * 0, a)
np.linalg.cholesky(-s)
np.bincount(i.ravel())
np.add.reduceat(v, [0, 60000])
np.lexsort((v, a))
np.choose(i, [a, b])
np.delete(v, i * 9999)
np.put(v, i * 9999, 1)
np.unravel_index(i, (9, 9))
np.repeat(v, i.ravel())
np.linalg.lstsq(a, v)
np.linalg.eigh(a)
np.linalg.svd(n)
np.polyfit(v, v[1:], 2)
np.histogram(n)
np.fft.fft(a, 0)
bool(a)
a[:0].max()
"""
