// What the files of losses share.
#ifndef AG_LOSS_H
#define AG_LOSS_H

#include "ops/ops.h"

// Fails with `message` if any element of `is_wrong` is true. A plan repeats the check.
bool ag_check_none(ct_tensor *is_wrong, const char *message);

#endif
