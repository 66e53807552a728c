// What the files of cases share.
#ifndef COMPARING_H
#define COMPARING_H

#include "cases.h"
#include "core/expr.h"
#include "core/scope.h"
#include "networks.h"

// The device of the side that is being computed, the key of its random values, and the size factor.
extern const ct_device *device;
extern uint64_t key;
extern int64_t scale;

// The values depend on the place of the call in its file, not on the order in which a compiler
// evaluates arguments.
#define integers(...) integers_at(__COUNTER__, __VA_ARGS__)
#define values(...) values_at(__COUNTER__, __VA_ARGS__)
ct_tensor *integers_at(int place, int64_t low, int64_t high, const ct_shape *shape, ct_dtype dtype);
ct_tensor *values_at(int place, const ct_shape *shape, ct_dtype dtype);

void start_side(int side);
void count_case(const char *name, const char *detail, bool is_good);

#define COMPARE(detail, ulps, ...)                          \
  do {                                                      \
    ct_scope scope = ct_scope_open();                       \
    ct_tensor *results[2];                                  \
    for (int side = 0; side < 2; side++) {                  \
      start_side(side);                                     \
      results[side] = ct_eval(__VA_ARGS__);                 \
    }                                                       \
    count_case(#__VA_ARGS__, detail, judge(results, ulps)); \
    ct_scope_close(scope);                                  \
  } while (0)

// layers.c

void check_images(ct_dtype dtype, const char *name);
void check_rows(ct_dtype dtype, const char *name);
void check_attention(ct_dtype dtype, const char *name);
void check_transforms(ct_dtype dtype, const char *name);
void check_quantized(void);
void check_networks(void);

#endif
