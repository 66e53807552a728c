"""Times PyTorch, NumPy and jax for bench/run.R, which sends one tab-separated request per line."""

import os
import sys
import time
import warnings

import jax
import jobs
import models
import networks
import numpy as np
import quantized
import scipy.sparse
import threadpoolctl
import torch

scopes: dict[str, dict] = {
    "torch": {"torch": torch, "jobs": jobs},
    "numpy": {"np": np, "jobs": jobs, "rng": np.random.default_rng(1)},
    "jax": {"jnp": jax.numpy, "models": models},
}
jax.config.update("jax_enable_x64", True)


def threads(count: str) -> str:
    torch.set_num_threads(int(count))
    threadpoolctl.threadpool_limits(int(count))
    libraries = [
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture', '')}".strip()
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    ]
    versions = [f"{module.__name__} {module.__version__}" for module in (torch, np, jax)]
    return f"{', '.join(versions)}; BLAS: {', '.join(libraries)}"


def load(name: str, path: str, dtype: str, *shape: str) -> str:
    values = np.fromfile(path).reshape([int(size) for size in shape], order="F")
    scopes["numpy"][name] = np.ascontiguousarray(values, dtype=dtype)
    scopes["torch"][name] = torch.from_numpy(scopes["numpy"][name]).clone()
    scopes["jax"][name] = jax.numpy.array(scopes["numpy"][name])
    return "ok"


def save_synced(path: str, x: np.ndarray) -> None:
    with open(path, "wb") as file:
        np.save(file, x)
        file.flush()
        os.fsync(file.fileno())


def load_npy(source: str, path: str) -> str:
    scopes["numpy"].update(x=np.load(source), path=path, save=save_synced)
    np.save(path, scopes["numpy"]["x"])
    return "ok"


def load_sparse(indices: str, values: str, dense: str) -> str:
    x = np.ascontiguousarray(np.load(dense))
    a = scipy.sparse.csr_matrix((np.load(values), tuple(np.load(indices) - 1)), (len(x), len(x)))
    scopes["numpy"].update(a=a, x=x)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    csr = torch.sparse_csr_tensor(a.indptr, a.indices, a.data, a.shape, check_invariants=True)
    scopes["torch"].update(a=csr, x=torch.from_numpy(x).clone())
    return "ok"


def set_up(library: str, code: str) -> str:
    twins = vars(models) if library == "jax" else vars(networks) | vars(jobs) | vars(quantized)
    inputs = scopes[library if library in ("numpy", "jax") else "torch"]
    scopes.setdefault(library, {})["step"] = eval(code, twins | inputs)
    return "ok"


def jit(code: str, *names: str) -> str:
    scope = scopes["jax"]
    compiled = jax.jit(eval(f"lambda {', '.join(names)}: {code}", scope))
    inputs = [scope[name] for name in names]
    scope["step"] = lambda: compiled(*inputs).block_until_ready()
    return "ok"


def save(library: str, code: str, path: str) -> str:
    values = np.asarray(eval(code, scopes[library])).ravel(order="F")
    parts = [values.real, values.imag] if np.iscomplexobj(values) else [values]
    np.concatenate(parts).astype(np.float64).tofile(path)
    return "ok"


def measure(library: str, code: str, seconds: str) -> str:
    work = eval(f"lambda: {code}", scopes[library])
    result = work()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < float(seconds):
        result = work()  # held until the next one exists, as an assignment in a loop would be
        count += 1
    del result
    return f"{elapsed}\t{count}"


def main() -> None:
    known = (threads, load, load_npy, load_sparse, set_up, jit, save, measure)
    commands = {command.__name__: command for command in known}
    with open(sys.argv[1], "w", buffering=1) as replies:
        for line in sys.stdin:
            name, *arguments = line.rstrip("\n").split("\t")
            print(commands[name](*arguments), file=replies)


main()
