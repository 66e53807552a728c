// Three functions that R 4.6 no longer exports, and that rlang and vctrs call if they were built
// for R 4.5. With these, testthat and rmarkdown run on R 4.6; see tools/newest-r.sh.
#include <stddef.h>
#include <stdint.h>

// The start of an R vector on a 64-bit, little-endian machine.
typedef struct {
  uint64_t flags;
  void *attributes, *next, *previous;
  ptrdiff_t length, true_length;
} vector;

void SETLENGTH(vector *x, ptrdiff_t length) {
  x->length = length;
}

void SET_TRUELENGTH(vector *x, ptrdiff_t length) {
  x->true_length = length;
}

void SET_GROWABLE_BIT(vector *x) {
  x->flags |= 1 << 13;
}
