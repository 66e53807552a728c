// The elements of tensors as text: writing rows of CSV, and reading a list of numbers.
#ifndef CT_TEXT_H
#define CT_TEXT_H

#include "core/tensor.h"
#include "io/file.h"

enum { CT_LONGEST_SEPARATOR = 8 };

// Writes one line for each row of a matrix, or for each element of a vector.
bool ct_write_rows(ct_tensor *x, const char *separator, char decimal_mark, ct_sink sink,
                   ct_progress progress);

// Reads exactly `count` numbers in C's notation, separated by white space, from the `size` bytes of
// `text`. Integers are read exactly, and must fit `dtype`.
ct_tensor *ct_parse_numbers(const char *text, int64_t size, int64_t count, ct_dtype dtype,
                            ct_progress progress);

#endif
