// The one way from R to a registered operation.
#ifndef CTR_OPERATE_H
#define CTR_OPERATE_H

#include "bridge/guard.h"

void ctr_init_operations(void);
// For .External(C_operate, "name", ...), with one value for each parameter of the descriptor.
SEXP ctr_operate(SEXP arguments);

#endif
