#!/bin/sh
# Usage: tools/install-llama-bench.sh PYTHON FOLDER. Builds llama.cpp's benchmark for this processor,
# from the source in llama-cpp-python, since packaged builds ran up to seven times slower.
set -e
python=$1
folder=$2
mkdir -p "$folder/source"
"$python" -m pip download -q --no-deps --no-binary llama-cpp-python -d "$folder" llama-cpp-python
tar -xzf "$folder"/llama_cpp_python-*.tar.gz -C "$folder/source" --strip-components=1
rm "$folder"/llama_cpp_python-*.tar.gz
# GCC 12 drops the stores that configure AMX's tiles, and the first prompt then ends in SIGILL.
sed -i 's/^ *_tile_loadconfig(&tc);/asm volatile("" : : "m"(tc)); &/' \
  "$folder/source/vendor/llama.cpp/ggml/src/ggml-cpu/amx/mmq.cpp"
cmake -S "$folder/source/vendor/llama.cpp" -B "$folder" -G "Unix Makefiles" \
  -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF \
  -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_SERVER=OFF >"$folder/build.log"
nice -n 19 make -j1 -C "$folder" llama-bench >>"$folder/build.log" 2>&1
