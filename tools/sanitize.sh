#!/bin/sh
# Builds the package with AddressSanitizer and UBSan, and runs the tests. R itself is not
# instrumented and frees little when it ends, so leaks are left to the tests' own count of buffers.
set -e
folder=$PWD/build/sanitized
tools/copy-source.sh "$folder"
mkdir "$folder/lib"
cat >"$folder/Makevars" <<'END'
CC = gcc -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
CFLAGS = -g1 -O1 -fno-omit-frame-pointer -fasynchronous-unwind-tables
END
echo "Building ctensor with sanitizers (log: build/sanitized/install.log)"
R_MAKEVARS_USER="$folder/Makevars" MAKEFLAGS=-j2 ASAN_OPTIONS=detect_leaks=0 R CMD INSTALL \
  --no-test-load --libs-only -l "$folder/lib" "$folder/ctensor" >"$folder/install.log" 2>&1 ||
  { cat "$folder/install.log"; exit 1; }
cp -rn build/lib/ctensor "$folder/lib"
R_LIBS="$folder/lib" LD_PRELOAD=$(gcc -print-file-name=libasan.so) CTENSOR_TEST_MODES=${CTENSOR_TEST_MODES:-engine} \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=64 \
  UBSAN_OPTIONS=print_stacktrace=1 \
  Rscript tools/test.R "$@"
