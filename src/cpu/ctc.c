// Sums over the alignments of a target with an input (Graves, Fernandez, Gomez and Schmidhuber,
// 2006), as logarithms in float64. The *states* of a target are its labels, with a blank before,
// between and after them. ops/ctc.c lists the tensors.
#include <inttypes.h>
#include <math.h>

#include "core/kernel.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "core/walk.h"
#include "cpu/kernels.h"

enum { LOSSES, SLOPES, LOG_PROBS, TARGETS, INPUT_LENGTHS, TARGET_LENGTHS };

typedef struct {
  ct_tensor *const *x;
  int64_t times, batch, classes, blank;
  const int64_t *input_lengths, *target_lengths;
  int64_t *starts; // of each sequence's labels among the targets
  double *room;    // `room_size` numbers for each thread
  int64_t room_size;
} alignment;

static int64_t class_of(const alignment *a, int64_t n, int64_t state) {
  return state % 2 ? ((const int64_t *)ct_data(a->x[TARGETS]))[a->starts[n] + state / 2] : a->blank;
}

// Whether a path may reach `state` from two states before, past a blank.
static bool can_skip_to(const alignment *a, int64_t n, int64_t state) {
  return state >= 2 && class_of(a, n, state) != class_of(a, n, state - 2);
}

static char *row_of(const alignment *a, int i, int64_t t, int64_t n) {
  return (char *)ct_data(a->x[i]) + (t * a->batch + n) * a->classes * ct_dtype_size(a->x[i]->dtype);
}

static double log_prob_of(const alignment *a, int64_t t, int64_t n, int64_t state) {
  const ct_dtype dtype = a->x[LOG_PROBS]->dtype;
  return ct_load_double(row_of(a, LOG_PROBS, t, n) + class_of(a, n, state) * ct_dtype_size(dtype),
                        dtype);
}

static double add_logs(double a, double b, double c) {
  const double top = fmax(a, fmax(b, c));
  return top == -INFINITY ? a + b + c : top + log(exp(a - top) + exp(b - top) + exp(c - top));
}

static void store(void *to, const double *values, int64_t count, ct_dtype dtype) {
  for (int64_t i = 0; i < count; i++) {
    if (dtype == CT_FLOAT32)
      ((float *)to)[i] = (float)values[i];
    else
      ((double *)to)[i] = values[i];
  }
}

// Row t of `paths` gets, for each state, the probability of the first t inputs by the paths that
// end there. Returns that of the whole target.
static double sum_paths(const alignment *a, int64_t n, int64_t states, double *paths) {
  for (int64_t s = 0; s < states; s++)
    paths[s] = s == 0 ? 0 : -INFINITY;
  for (int64_t t = 0; t < a->input_lengths[n]; t++, paths += states) {
    for (int64_t s = 0; s < states; s++)
      paths[states + s] =
          log_prob_of(a, t, n, s) + add_logs(paths[s], s > 0 ? paths[s - 1] : -INFINITY,
                                             can_skip_to(a, n, s) ? paths[s - 2] : -INFINITY);
  }
  return add_logs(paths[states - 1], states > 1 ? paths[states - 2] : -INFINITY, -INFINITY);
}

// Writes the derivatives of the loss by the log probabilities. Each is minus the share of the paths
// that have that class at that time. They are NaN for a target that has no path.
static void find_slopes(const alignment *a, int64_t n, int64_t states, double *paths,
                        double total) {
  double *rest = paths + (a->input_lengths[n] + 1) * states, *slopes = rest + states;
  for (int64_t s = 0; s < states; s++)
    rest[s] = s >= states - 2 ? 0 : -INFINITY;
  for (int64_t t = a->times - 1; t >= 0; t--) {
    memset(slopes, 0, (size_t)a->classes * sizeof *slopes);
    for (int64_t s = 0; t < a->input_lengths[n] && s < states; s++) {
      slopes[class_of(a, n, s)] -= exp(paths[(t + 1) * states + s] + rest[s] - total);
      rest[s] += log_prob_of(a, t, n, s);
    }
    for (int64_t s = 0; t < a->input_lengths[n] && s < states; s++)
      rest[s] = add_logs(rest[s], s + 1 < states ? rest[s + 1] : -INFINITY,
                         s + 2 < states && can_skip_to(a, n, s + 2) ? rest[s + 2] : -INFINITY);
    store(row_of(a, SLOPES, t, n), slopes, a->classes, a->x[SLOPES]->dtype);
  }
}

static void align_sequences(const void *data, int64_t begin, int64_t end, int thread) {
  const alignment *a = data;
  const ct_dtype dtype = a->x[LOSSES]->dtype;
  double *paths = a->room + thread * a->room_size;
  for (int64_t n = begin; n < end; n++) {
    const int64_t states = 2 * a->target_lengths[n] + 1;
    const double total = sum_paths(a, n, states, paths), loss = 0 - total;
    store((char *)ct_data(a->x[LOSSES]) + n * ct_dtype_size(dtype), &loss, 1, dtype);
    if (a->x[SLOPES]->shape.ndim > 0)
      find_slopes(a, n, states, paths, total);
  }
}

static bool check_length(int64_t length, int64_t most, const char *name, int64_t n) {
  return (length >= 0 && length <= most) ||
         CT_FAIL(CT_ERROR_VALUE,
                 "Element %" PRId64 " of `%s` is %" PRId64 ", but must be from 0 to %" PRId64 ".",
                 n + 1, name, length, most);
}

static bool check_labels(const alignment *a, int64_t n) {
  for (int64_t k = 0; k < a->target_lengths[n]; k++) {
    const int64_t label = class_of(a, n, 2 * k + 1);
    if (label < 0 || label >= a->classes || label == a->blank)
      return CT_FAIL(CT_ERROR_INDEX,
                     "`targets` has the label %" PRId64 ", but labels are from 0 to %" PRId64
                     " here, without the `blank`, which is %" PRId64 ".",
                     label, a->classes - 1, a->blank);
  }
  return true;
}

static bool ctc_loss(ct_tensor *const *x, const ct_value *options) {
  const int64_t *size = x[LOG_PROBS]->shape.size, count = ct_numel(x[TARGETS]);
  alignment a = {x,
                 size[0],
                 size[1],
                 size[2],
                 options[0].i64,
                 ct_data(x[INPUT_LENGTHS]),
                 ct_data(x[TARGET_LENGTHS]),
                 .starts = ct_scratch(size[1], sizeof(int64_t))};
  if (a.blank >= a.classes)
    return CT_FAIL(CT_ERROR_INDEX, "`blank` is %" PRId64 ", but must be from 0 to %" PRId64 ".",
                   a.blank, a.classes - 1);
  const bool is_padded = x[TARGETS]->shape.ndim == 2;
  int64_t used = 0, longest = 0;
  for (int64_t n = 0; a.starts && n < a.batch; n++) {
    const int64_t most = is_padded ? count / a.batch : count - used;
    a.starts[n] = used;
    if (!check_length(a.input_lengths[n], a.times, "input_lengths", n) ||
        !check_length(a.target_lengths[n], most, "target_lengths", n) || !check_labels(&a, n))
      return false;
    used += is_padded ? most : a.target_lengths[n];
    longest = ct_max(longest, a.target_lengths[n]);
  }
  if (a.starts && used != count)
    return CT_FAIL(CT_ERROR_SHAPE,
                   "`target_lengths` add up to %" PRId64 ", but `targets` has %" PRId64 " labels.",
                   used, count);
  a.room_size = (a.times + 2) * (2 * longest + 1) + a.classes;
  const ct_work work = ct_work_of(a.batch, 100 * a.room_size + a.times * a.classes);
  return a.starts && (a.room = ct_scratch(work.threads * a.room_size, sizeof *a.room)) &&
         ct_parallel(work, align_sequences, &a);
}

CT_IMPLEMENT(ctc_loss, CPU, ctc_loss);
