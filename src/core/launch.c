#include "core/launch.h"

ct_depths ct_thread_depths[CT_MAX_THREADS];
int64_t ct_stray_launches;
ct_recorder *ct_active_recorder;
bool ct_is_taping;
const ct_graph_hooks *ct_graph_recorder;
