// Draws from distributions that need rejection or a search. Each element has a stream of its own,
// which the key and its position fix.
#ifndef CT_SAMPLERS_H
#define CT_SAMPLERS_H

#include "core/status.h"

typedef enum { CT_GAMMA, CT_BETA, CT_POISSON, CT_BINOMIAL } ct_distribution;

// The parameters are valid. Only the beta and the binomial distribution read `second`.
bool ct_sample(ct_distribution distribution, uint64_t key, const double *first,
               const double *second, double *out, int64_t count);

#endif
