#include "sampler/step_size.h"

#include <math.h>

// This is the paper's gamma. Its value there, 0.05, makes the step sizes swing widely, which wastes
// gradients and biases their average.
static const double STIFFNESS = 0.2;

void ct_start_step_search(ct_step_search *search, double log_step) {
  *search = (ct_step_search){.first = log_step, .latest = log_step, .average = log_step};
}

void ct_update_step_search(ct_step_search *search, double shortfall) {
  const double count = ++search->count;
  search->total_shortfall += shortfall;
  search->latest = search->first - sqrt(count) / STIFFNESS * search->total_shortfall / (count + 10);
  search->latest = fmin(fmax(search->latest, -300), 300);
  search->average += (search->latest - search->average) * pow(count, -0.75);
}
