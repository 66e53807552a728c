#include "core/launch.h"

int ct_running;
int64_t ct_stray_launches;
ct_recorder *ct_active_recorder;
int ct_unrecorded;
bool ct_is_taping;
const ct_graph_hooks *ct_graph_recorder;
