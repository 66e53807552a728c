#define ORDER 2
#define PARTIAL ct_partial_2
#include "distributions/partial_template.h"
