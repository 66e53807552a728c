#include "core/faults.h"

int64_t ct_fault_countdowns[CT_FAULT_KINDS];
