#!/bin/sh
# Installs both packages outside the checkout in two other ways, and runs the tests on each: from the
# tarballs of tools/check.sh with clang, and from a git URL without OpenBLAS.
set -e
checkout=$PWD
cd "$(mktemp -d)"
trap 'rm -rf "$outside"' EXIT
outside=$PWD
export MAKEFLAGS=-j2 CTENSOR_TEST_MODES=one

# tested LIBRARY CONDITION: the condition is about tch_info().
tested() {
  export R_LIBS="$outside/$1"
  Rscript -e "stopifnot(with(ctensor::tch_info(), $2))"
  (cd "$checkout" && Rscript tools/test.R)
  (cd "$checkout/models/tests" && Rscript testthat.R)
}

mkdir clang plain
echo "CC = clang" >Makevars
R_MAKEVARS_USER="$outside/Makevars" R CMD INSTALL -l clang "$checkout"/build/check/ctensor_*.tar.gz \
  "$checkout"/build/check/ctensor.models_*.tar.gz >log 2>&1 || { cat log; exit 1; }
echo "clang, from the tarball"
tested clang "grepl('OpenBLAS', blas)"

export R_LIBS="$outside/plain"
CTENSOR_OPENBLAS=no Rscript -e "for (subdir in list(NULL, 'models')) remotes::install_git(
  'file://$checkout', subdir, git = 'external', dependencies = FALSE, force = TRUE)" \
  >log 2>&1 || { cat log; exit 1; }
echo "no OpenBLAS, from a git URL"
tested plain "!grepl('OpenBLAS', blas)"
