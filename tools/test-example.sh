#!/bin/sh
# Builds examples/ctensordemo and tests it with the installed package: once against its ctensor.h,
# and once against each header in tests/released, as a package compiled for that release would be.
set -e
for headers in "" tests/released/*/; do
  echo "ctensordemo with ${headers:-inst/include/}ctensor.h"
  # PKG_CPPFLAGS come before the folder that LinkingTo adds.
  PKG_CPPFLAGS=${headers:+-I$PWD/$headers} R CMD INSTALL --preclean --clean -l build/lib \
    examples/ctensordemo >build/example.log 2>&1 || { cat build/example.log; exit 1; }
  [ -z "$headers" ] || grep -q -- "-I$PWD/$headers .*/ctensor/include" build/example.log
  Rscript -e 'testthat::test_dir("examples/ctensordemo/tests", reporter = "check")'
done
