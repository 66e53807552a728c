#include "core/thread.h"

bool ct_engine_is_shared;
static _Thread_local int own_number;

void ct_set_thread_number(int number) {
  own_number = number;
}

int ct_look_up_thread_number(void) {
  return own_number;
}
