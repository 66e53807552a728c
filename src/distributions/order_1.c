#define ORDER 1
#define PARTIAL ct_partial_1
#include "distributions/partial_template.h"
