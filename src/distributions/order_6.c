#define ORDER 6
#define PARTIAL ct_partial_6
#include "distributions/partial_template.h"
