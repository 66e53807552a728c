#define ORDER 0
#define PARTIAL ct_partial_0
#include "distributions/partial_template.h"
