"""The workloads that JAX and torch.compile cannot take as they are written, in a form that they can."""


def mandelbrot(np, z, c, count):
    inside = np.abs(z) < 2
    return np.where(inside, z**2 + c, z), c, count + inside


def heat_for_jax(np, u):
    change = 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return (u.at[1:-1, 1:-1].add(change),)


def kmeans_for_torch(np, points, centres):
    """`arange` would be made on the CPU, whatever device the points are on, and `.dtype` breaks the graph."""
    nearest = np.argmin(((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2), axis=1)
    numbers = np.cumsum(np.ones_like(nearest[:16])) - 1
    member = (nearest[:, None] == numbers[None, :]).astype(np.float64)
    return points, (member.T @ points) / np.maximum(member.sum(axis=0), 1)[:, None]


FOR_JAX = {"mandelbrot": mandelbrot, "heat": heat_for_jax}
FOR_TORCH = {"mandelbrot": mandelbrot, "kmeans": kmeans_for_torch}
