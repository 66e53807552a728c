#include "plan/inputs.h"

#include "autograd/hooks.h"
#include "core/device.h"
#include "core/expr.h"

// MOST_RELATED is how many inputs each given tensor can add: itself, and its bases and gradients.
// Any beyond that are not listed, and end a recording that uses them.
enum { MOST_RELATED = 6, SETTINGS = 3, FIELDS = 8 };

int64_t ct_new_stamp(void) {
  static int64_t stamps;
  return ++stamps;
}

static int64_t number_of(ct_inputs *inputs, int64_t stamp, int capacity, ct_tensor *x) {
  if (!x)
    return -1;
  if (ct_stamp_of(x->mark) != stamp) {
    if (inputs->count == capacity)
      return -2;
    x->mark = ct_mark(stamp, inputs->count);
    inputs->tensors[inputs->count++] = x;
  }
  return ct_number_of(x->mark);
}

static int64_t *describe(int64_t *key, ct_tensor *x, int64_t stamp, int number) {
  ct_buffer *buffer = ct_buffer_of(x);
  if (ct_stamp_of(buffer->mark) != stamp)
    buffer->mark = ct_mark(stamp, number);
  *key++ = ct_number_of(buffer->mark);
  *key++ = buffer->bytes;
  *key++ = x->view ? 0 : x->offset;
  *key++ = (int64_t)x->dtype << 16 | buffer->device->number << 8 | x->shape.ndim;
  *key++ = ag_requires_grad(x) | ag_is_leaf(x) << 1 | x->history.is_detached << 2 |
           x->history.is_unrecorded << 3 | buffer->is_pinned << 4 | ag_has_hooks(x) << 5 |
           ct_may_hold_na(x) << 6;
  for (int d = 0; d < x->shape.ndim; d++) {
    *key++ = x->shape.size[d];
    *key++ = x->strides[d];
    *key++ = x->view ? x->view->window.strides[d] : 0;
  }
  return key;
}

// Returns the length of the key, and writes the key if there is room for it.
static int64_t list_inputs(ct_tensor *const *given, int count, ct_inputs *inputs) {
  int64_t stamp = ct_new_stamp(), length = SETTINGS + count, *key = inputs->key;
  int capacity = MOST_RELATED * count;
  inputs->count = 0;
  for (int i = 0; i < count; i++) {
    int64_t number = number_of(inputs, stamp, capacity, given[i]);
    if (key)
      *key++ = number;
  }
  inputs->given = inputs->count;
  for (int i = 0; i < inputs->count; i++) {
    ct_tensor *x = inputs->tensors[i];
    int64_t base = number_of(inputs, stamp, capacity, x->view ? x->view->base : NULL);
    int64_t grad = number_of(inputs, stamp, capacity, x->history.grad);
    length += FIELDS + 3 * (int64_t)x->shape.ndim;
    if (key && length <= inputs->key_length) {
      *key++ = base;
      *key++ = grad;
      key = describe(key, x, stamp, i);
    }
  }
  if (key && length <= inputs->key_length) {
    *key++ = ag_is_recording();
    *key++ = ct_default_float();
    *key++ = (int64_t)(intptr_t)ct_cpu.instruction_set();
    inputs->key_length = key - inputs->key;
  }
  return length;
}

bool ct_gather_inputs(ct_tensor *const *given, int count, ct_inputs *inputs) {
  *inputs = (ct_inputs){.tensors = ct_workspace(MOST_RELATED * count + 1, sizeof(ct_tensor *))};
  if (!inputs->tensors)
    return false;
  // Computing values can run finalizers, which can change any tensor. So they are listed again.
  for (bool was_pending = true; was_pending;) {
    inputs->key_length = list_inputs(given, count, inputs);
    was_pending = false;
    for (int i = 0; i < inputs->count; i++) {
      if (!ct_hold(inputs->tensors[i]))
        return false;
    }
    for (int i = 0; i < inputs->count; i++) {
      was_pending |= ct_buffer_of(inputs->tensors[i])->pending != NULL;
      if (!ct_eval(inputs->tensors[i]))
        return false;
    }
  }
  if (!(inputs->key = ct_workspace(inputs->key_length, sizeof *inputs->key)))
    return false;
  list_inputs(given, count, inputs);
  return true;
}
