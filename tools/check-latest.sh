#!/bin/sh
# Checks the tarball of tools/check.sh on R 4.6 from conda-forge, which has no suggested package for
# it. So the examples run, and the tests and vignettes do not.
set -e
home=$PWD/build/r-latest
[ -d "$home" ] || micromamba create -y -q -p "$home" -c conda-forge r-base=4.6
export PATH="$home/bin:$PATH" R_LIBS=
mkdir -p build/check/latest
# -march=nocona is among the flags that this R was configured with.
MAKEFLAGS=-j2 _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false \
  _R_CHECK_COMPILATION_FLAGS_KNOWN_=-march=nocona _R_CHECK_FORCE_SUGGESTS_=false \
  R CMD check --as-cran --no-manual --ignore-vignettes \
  -o build/check/latest build/check/ctensor_*.tar.gz
grep -q '^Status: OK' build/check/latest/ctensor.Rcheck/00check.log
