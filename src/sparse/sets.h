// Sets of whole numbers, which are never changed once they are made. A set is known by an int32, so
// a tensor can hold one for each element, and any number of elements can share one.
//
// A large union only points to its two parts. It is written out once reading it through those would
// cost several times its size. So adding members one at a time takes linear time, as it does in a
// running sum, and reading any set takes time in proportion to its size.
#ifndef CT_SETS_H
#define CT_SETS_H

#include "sparse/links.h"

typedef int32_t ct_set;

enum { CT_EMPTY_SET = 0 };

typedef struct ct_sets ct_sets;

// Makes a store for sets whose members are from 0 to `universe` - 1. It belongs to the current
// scope.
ct_sets *ct_new_sets(int64_t universe);

static inline ct_set ct_set_of(int64_t member) {
  return (ct_set)(-1 - member);
}

// A union that fails, for lack of memory or by an interrupt, is empty, and so are all later ones.
// This says whether none has failed.
bool ct_sets_are_sound(const ct_sets *sets);

// A lower bound on the size of a set. It is exact for the result of ct_end_union().
int64_t ct_least_members(const ct_sets *sets, ct_set set);

ct_set ct_union(ct_sets *sets, ct_set a, ct_set b);

// The union of any number of sets. No other can be made between its start and its end.
void ct_start_union(ct_sets *sets);
void ct_add_to_union(ct_sets *sets, ct_set set);
ct_set ct_end_union(ct_sets *sets);

// A matrix whose rows have the members of these sets, in ascending order.
bool ct_links_of_sets(ct_sets *sets, const ct_set *rows, int64_t count, ct_links *links);

#endif
