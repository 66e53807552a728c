// Running totals along one dimension.
#ifndef CT_SCAN_H
#define CT_SCAN_H

#include "core/device.h"

// A running SUM, PROD, MAX or MIN. Sums and products of integers are int64.
ct_tensor *ct_scan(ct_reduce_kind kind, ct_tensor *x, int dim);

#endif
