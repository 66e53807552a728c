"""NumPyro and nutpie on the two large posteriors of bench/posteriors.R.

Usage: samplers.py SAMPLER PROGRAM DATA OUTPUT. It writes the draws, as doubles in the order of
tch_sample(), and prints the seconds of 4 chains of 1,000 + 1,000. Compiling is left out.
"""

import json
import sys
import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model

numpyro.enable_x64()
numpyro.set_host_device_count(4)


def logistic(d: dict) -> None:
    b = numpyro.sample("b", dist.Normal(0, 2.5).expand([d["X"].shape[1]]))
    numpyro.sample("y", dist.Bernoulli(logits=d["X"] @ b), obs=d["y"])


def groups(d: dict) -> None:
    z = numpyro.sample("z", dist.Normal().expand([int(d["J"])]))
    a, b = (numpyro.sample(name, dist.Normal(0, 10)) for name in "ab")
    tau, s = (numpyro.sample(name, dist.HalfNormal()) for name in ("tau", "s"))
    levels = a + tau * z
    numpyro.sample("y", dist.Normal(levels[d["group"] - 1] + b * d["x"], s), obs=d["y"])


def run_numpyro(model, d: dict) -> tuple[float, dict]:
    def chain(key):
        mcmc = MCMC(NUTS(lambda: model(d)), num_warmup=1000, num_samples=1000, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    keys = jax.random.split(jax.random.key(1), 4)
    compiled = jax.pmap(chain).lower(keys).compile()
    start = time.perf_counter()
    draws = jax.block_until_ready(compiled(keys))
    return time.perf_counter() - start, draws


def run_nutpie(model, d: dict) -> tuple[float, dict]:
    """The density is NumPyro's, compiled by jax, as with nutpie's jax backend for PyMC."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    first, potential, constrain, _ = initialize_model(jax.random.key(1), lambda: model(d))
    flat, unravel = ravel_pytree(first.z)
    compiled = jax.jit(jax.value_and_grad(lambda x: -potential(unravel(x)))).lower(flat).compile()

    def density(x):
        value, gradient = compiled(x)
        return float(value), np.asarray(gradient)

    wrapped = from_pyfunc(
        len(flat), lambda: density, lambda *_: lambda x: {"x": x.copy()},
        [np.dtype("float64")], [flat.shape], ["x"],
    )
    start = time.perf_counter()
    trace = nutpie.sample(wrapped, chains=4, tune=1000, draws=1000, seed=1, progress_bar=False)
    seconds = time.perf_counter() - start
    return seconds, jax.vmap(jax.vmap(lambda x: constrain(unravel(x))))(trace.posterior["x"].values)


sampler, program, data_path, output = sys.argv[1:]
model, names = {"logistic": (logistic, "b"), "groups": (groups, "z a b tau s")}[program]
with open(data_path) as file:
    data = {name: np.asarray(values) for name, values in json.load(file).items()}
seconds, draws = {"NumPyro": run_numpyro, "nutpie": run_nutpie}[sampler](model, data)
whole = np.concatenate([np.reshape(draws[name], (4, 1000, -1)) for name in names.split()], axis=2)
whole.transpose(2, 0, 1).tofile(output)
print(seconds)
