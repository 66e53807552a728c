#!/bin/sh
# Makes a Python environment with PyTorch, NumPy, jax and two samplers in the given folder. NumPy is
# the usual wheel, on OpenBLAS, and not conda-forge's, which would share PyTorch's MKL.
set -e
command -v micromamba >/dev/null || {
  echo "Install micromamba, or set PYTHON to a Python with the packages that $0 names." >&2
  exit 1
}
micromamba create -y -q -p "$PWD/$1" -c conda-forge python=3.12 pytorch-cpu pip
"$1/bin/pip" install -q --root-user-action ignore --force-reinstall --no-deps numpy threadpoolctl
"$1/bin/pip" install -q --root-user-action ignore pandas safetensors scipy jax transformers \
  onnxruntime onnx gguf pillow mpmath numpyro nutpie sentence-transformers
