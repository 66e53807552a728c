#!/bin/sh
# R's dispatch of operators and replacement functions changes between versions. This runs the tests
# of those on the newest R for which conda-forge has testthat. It is not optimised, so
# it also shows that no result depends on that.
set -e
folder=$PWD/build/r-newer
[ -d "$folder/r" ] || micromamba create -y -q -p "$folder/r" -c conda-forge \
  r-base=4.5 r-testthat r-withr r-bit64 r-matrix r-mass r-survival
export PATH="$folder/r/bin:$PATH" R_LIBS="$folder/lib"
tools/copy-source.sh "$folder/source"
mkdir -p "$R_LIBS"
echo "CFLAGS = -O0" >"$folder/Makevars"
R_MAKEVARS_USER="$folder/Makevars" MAKEFLAGS=-j2 R CMD INSTALL --no-docs "$folder/source/ctensor" \
  -l "$R_LIBS" >"$folder/install.log" 2>&1 || { cat "$folder/install.log"; exit 1; }
R --version | head -1
CTENSOR_TEST_MODES=one Rscript tools/test.R \
  '^(fft|lift|lift-matrix|lift-packages|matmul|mle|names|object|operators|release|subscript|values|view)$'
