// Pending expressions: elementwise operations whose values nobody has needed yet.
//
// An expression holds its operands' buffers, which are never written while shared, so it can be
// computed at any later time. An operand that is itself pending is computed inside the same
// program. Every step rounds to its own dtype, so no result depends on what was fused.
#ifndef CT_EXPR_H
#define CT_EXPR_H

#include "core/program.h"
#include "core/tensor.h"

// One operation, with its types decided.
typedef struct {
  ct_step_kind kind; // APPLY; CAST, of the one operand; or INDEX, with no operand
  ct_op op;
  int arity;
  ct_dtype compute; // what the operands are converted to
  ct_dtype result;
  ct_tensor *operands[CT_MAX_ARITY];
  ct_dtype through[CT_MAX_ARITY]; // what each operand is rounded to on its way to `compute`
} ct_call;

// Below this many elements, a result stays in cache anyway and deferring costs more than it saves.
// The tests lower it, so that small cases are fused too.
extern int64_t ct_defer_from;

// The result of `call`, dense in `order`. It is pending unless it is better computed at once.
ct_tensor *ct_defer(const ct_call *call, const ct_device *device, const ct_shape *shape,
                    ct_order order);

// Computes and keeps the values of `x`, if they are pending. Returns `x`.
ct_tensor *ct_eval(ct_tensor *x);

// Declares that a program is about to read all of `x`. The first reader of a pending tensor
// computes it in passing; for a second one it is computed and kept.
bool ct_consume(ct_tensor *x);

// Whether `x` is pending and has all of its expression's elements, in their own positions.
bool ct_is_whole_expression(const ct_tensor *x);

// A program for the values of `x` as `dtype`. Allocate before this: the program must be run next.
void ct_compile(ct_program *program, const ct_tensor *x, ct_dtype dtype);

// How many of the references to target's buffer belong to the pending `x`, and read each element
// of `target` only for the element of `x` at the same position.
int ct_aligned_references(const ct_tensor *x, const ct_tensor *target);

// For after a collection. Computes the pending results that keep more memory alive than their
// values would take, once that has added up.
void ct_settle_hoarding(void);

void ct_expr_free(ct_expr *expr);

#endif
