#include "core/launch.h"

int ct_running;
int64_t ct_stray_launches;
