#!/bin/sh
# R CMD check --as-cran on the two built tarballs, in build/check, without the checks that need the
# network or LaTeX. Any error, warning or note fails it. Arguments go to R CMD check.
set -e
tools/copy-source.sh build/check
cd build/check
# Both commands compile the package, which takes a quarter of the time without optimisation.
# Such code is larger than what users install, so its size is not judged.
echo "CFLAGS = -O0" >Makevars
export R_MAKEVARS_USER="$PWD/Makevars" MAKEFLAGS=-j2
R CMD build ctensor
export _R_CHECK_CRAN_INCOMING_REMOTE_=false _R_CHECK_SYSTEM_CLOCK_=false
_R_CHECK_PKG_SIZES_THRESHOLD_=10 R CMD check --as-cran --no-manual "$@" ctensor_*.tar.gz
grep -q '^Status: OK' ctensor.Rcheck/00check.log

# The first check has installed ctensor in its own folder.
export R_LIBS="$PWD/ctensor.Rcheck"
R CMD build ctensor/models
R CMD check --as-cran --no-manual "$@" ctensor.models_*.tar.gz
grep -q '^Status: OK' ctensor.models.Rcheck/00check.log
