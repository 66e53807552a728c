#!/bin/sh
# Prints the folder of a CUDA Toolkit with cuDNN. Without one, it installs what tests need into build/.
set -e
for home in "$CUDA_HOME" /usr/local/cuda; do
  [ -f "$home/include/nvrtc.h" ] && [ -f "$home/include/cudnn.h" ] && echo "$home" && exit
done
home=$PWD/build/cuda/toolkit
if [ ! -d "$home" ]; then
  command -v micromamba >/dev/null || {
    echo "Install the CUDA Toolkit or micromamba, or set CUDA_HOME." >&2
    exit 1
  }
  micromamba create -y -q -p "$home" -c conda-forge cuda-version=12 cuda-nvrtc-dev cuda-cudart-dev \
    cuda-crt libcublas-dev libcufft-dev libcusolver-dev libcusparse-dev libcudnn-dev=9 >&2
fi
echo "$home"
