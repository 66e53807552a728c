// The terms of J' H J, for sparse matrices of which H is symmetric. They are listed once, and its
// entries are then sums of products of entries of H and J.
#ifndef CT_CONGRUENCE_H
#define CT_CONGRUENCE_H

#include "sparse/links.h"

// Vectors of int32 on the CPU. Term k multiplies entry `middle[k]` of H by entries `left[k]` and
// `right[k]` of J, and is added to entry `targets[k]` of the result. All count from 1.
typedef struct {
  ct_tensor *middle, *left, *right, *targets;
} ct_terms;

// An upper bound on the terms of one triangle. `lower` is the lower triangle of H.
double ct_count_terms(const ct_links *lower, const ct_links *jacobian);
// Lists only the terms of the entries in `wanted`, whose rows must be ascending. An entry and its
// mirror image get equal terms in the same order, so a symmetric result is exactly so.
bool ct_list_terms(const ct_links *lower, const ct_links *jacobian, const ct_links *wanted,
                   ct_terms *terms);

#endif
