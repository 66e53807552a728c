#include "sparse/congruence.h"

#include "compute/layout.h"
#include "core/device.h"

enum { TERMS_BETWEEN_LOOKS = 1 << 22 };

double ct_count_terms(const ct_links *lower, const ct_links *jacobian) {
  double count = 0;
  for (int64_t row = 0; row < lower->rows; row++) {
    for (int64_t k = lower->starts[row]; k < lower->starts[row + 1]; k++)
      count += (double)(ct_row_length(jacobian, row) * ct_row_length(jacobian, lower->at[k]));
  }
  return count;
}

// Returns the place of an entry in `matrix->at`, or -1 if the matrix does not have it.
static int64_t find_entry(const ct_links *matrix, int32_t row, int32_t column) {
  int64_t first = matrix->starts[row], count = ct_row_length(matrix, row);
  if (count == 0 || matrix->at[first + count - 1] < column)
    return -1;
  for (; count > 1; count -= count / 2)
    first += matrix->at[first + count / 2] <= column ? count / 2 : 0;
  return matrix->at[first] == column ? first : -1;
}

typedef struct {
  const ct_links *jacobian, *wanted;
  int32_t *middle, *left, *right, *targets;
  int64_t count;
} listing;

static void add_term(listing *list, int64_t middle, int64_t left, int64_t right) {
  const int32_t *columns = list->jacobian->at;
  const int64_t target = find_entry(list->wanted, columns[left], columns[right]);
  if (target < 0)
    return;
  list->middle[list->count] = (int32_t)middle + 1;
  list->left[list->count] = (int32_t)left + 1;
  list->right[list->count] = (int32_t)right + 1;
  list->targets[list->count++] = (int32_t)target + 1;
}

static void add_terms(listing *list, int64_t middle, int64_t row, int64_t column) {
  const int64_t *starts = list->jacobian->starts;
  for (int64_t left = starts[row]; left < starts[row + 1]; left++) {
    for (int64_t right = starts[column]; right < starts[column + 1]; right++) {
      add_term(list, middle, left, right);
      if (row != column)
        add_term(list, middle, right, left);
    }
  }
}

bool ct_list_terms(const ct_links *lower, const ct_links *jacobian, const ct_links *wanted,
                   ct_terms *terms) {
  const int64_t entries = ct_max(ct_link_count(lower), ct_link_count(jacobian));
  if (ct_max(entries, ct_link_count(wanted)) > INT32_MAX)
    return CT_FAIL(CT_ERROR_SHAPE, "A sparse derivative takes under 2^31 entries.");
  const ct_shape room = {1, {2 * (int64_t)ct_count_terms(lower, jacobian)}};
  ct_tensor **vectors[] = {&terms->middle, &terms->left, &terms->right, &terms->targets};
  for (int v = 0; v < 4; v++) {
    if (!(*vectors[v] = ct_empty(&ct_cpu, CT_INT32, &room, ct_row_major())))
      return false;
  }
  listing list = {jacobian,
                  wanted,
                  ct_data(terms->middle),
                  ct_data(terms->left),
                  ct_data(terms->right),
                  ct_data(terms->targets),
                  0};
  for (int64_t row = 0, looked = 0; row < lower->rows; row++) {
    for (int64_t k = lower->starts[row]; k < lower->starts[row + 1]; k++)
      add_terms(&list, k, row, lower->at[k]);
    if (list.count - looked > TERMS_BETWEEN_LOOKS) {
      looked = list.count;
      if (!ct_keep_going())
        return false;
    }
  }
  for (int v = 0; v < 4; v++) {
    if (!(*vectors[v] = ct_slice(*vectors[v], 0, 0, list.count, 1)))
      return false;
  }
  return true;
}
