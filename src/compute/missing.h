// The note on a buffer that it may hold R's NA, which R's comparisons refuse.
//
// Values that come from outside are searched once. From there the note passes to whatever is
// computed from them or written with them, without another look. So it depends only on the notes
// of the inputs, and a plan can have those in its key.
#ifndef CT_MISSING_H
#define CT_MISSING_H

#include "core/tensor.h"

// In both, a tensor may be NULL.

static inline bool ct_any_may_hold_na(ct_tensor *const *tensors, int count) {
  bool found = false;
  for (int i = 0; i < count; i++)
    found |= ct_may_hold_na(tensors[i]);
  return found;
}

static inline void ct_note_na(ct_tensor *const *tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (tensors[i])
      ct_buffer_of(tensors[i])->may_hold_na = true;
  }
}

// Sets the note by the values of `x`, which have come from outside and fill its buffer in host
// memory. Returns `x`.
ct_tensor *ct_look_for_na(ct_tensor *x);
// Fails if `x` has an NA, as ct_refuse() does.
bool ct_check_no_na(ct_tensor *x, const char *name, const char *problem);

#endif
