#define ORDER 3
#define PARTIAL ct_partial_3
#include "distributions/partial_template.h"
