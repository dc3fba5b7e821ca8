"""The workloads that JAX and torch.compile cannot take as they are written, in a form that they can."""


def mandelbrot(np, z, c, count):
    inside = np.abs(z) < 2
    return np.where(inside, z**2 + c, z), c, count + inside


def heat_for_jax(np, u):
    change = 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return (u.at[1:-1, 1:-1].add(change),)


FOR_JAX = {"mandelbrot": mandelbrot, "heat": heat_for_jax}
FOR_TORCH = {"mandelbrot": mandelbrot}
