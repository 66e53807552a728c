// Finds the step size that gives a mean acceptance rate, by dual averaging (Hoffman and Gelman,
// 2014).
#ifndef CT_STEP_SIZE_H
#define CT_STEP_SIZE_H

// All sizes are logarithms.
typedef struct {
  double first, latest, average;
  double total_shortfall, count;
} ct_step_search;

void ct_start_step_search(ct_step_search *search, double log_step);
// `shortfall` is the target less the acceptance rate of a trajectory with the latest size.
void ct_update_step_search(ct_step_search *search, double shortfall);

#endif
