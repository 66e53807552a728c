// The descriptor of an operation: all that the dispatcher (ops/dispatch.c), the backward pass and
// the bridge need to know about it.
#ifndef CT_OPERATION_H
#define CT_OPERATION_H

#include <stddef.h>

#include "core/tensor.h"

// What the bridge accepts for a parameter, and what it hands on.
typedef enum {
  // These become inputs. The first input is the one that dimensions and dtypes refer to.
  CT_TENSOR,     // a tensor, or an R value as tensor() converts it
  CT_TARGET,     // a tensor, and nothing else
  CT_OPERAND,    // adjacent ones go together as in a product: an R value takes the tensors' float
  CT_COMPARAND,  // the same as in a comparison: R values keep their precision beside integers
  CT_OPERANDS,   // a list of operands
  CT_UNROUNDED,  // a tensor, or an R value with all its digits, which is then marked as weak
  CT_NUMBERS,    // the same, but one R number becomes a scalar
  CT_VALUES,     // the same, but rounded at once if the first input is a float
  CT_LIKE,       // converted to the dtype of the first input
  CT_CONVERTED,  // converted to the dtype of the CT_DTYPE parameter before it
  CT_BORROWED,   // numbers that are read before the call returns, so that they need no copy
  CT_INDEX,      // positions or a mask
  CT_INDICES,    // a list of those, or NULLs
  CT_SUBSCRIPTS, // a list of R's subscripts: an empty one is NULL, and one number a scalar
  // These become fields of the arguments. If optional, R's NULL gives the value in brackets.
  CT_FLAG,      // bool
  CT_CHOICE,    // int: the place among `choices`
  CT_NUMBER,    // double, not NaN [NaN]
  CT_FINITE,    // double [NaN]
  CT_TOLERANCE, // double, not negative [NaN]
  CT_SHARE,     // double from 0 to 1
  CT_WHOLE,     // int64_t [CT_NO_WHOLE]
  CT_COUNT,     // int64_t, not negative
  CT_WHOLES,    // ct_wholes, which last as long as the current scope
  CT_SIZES,     // ct_shape of any whole numbers
  CT_SHAPE,     // ct_shape that is valid [ndim -1]
  CT_DIM,       // int, 0-based [-1]
  CT_NEW_DIM,   // the same for a dimension that is to be added
  CT_DIMS,      // ct_dims; NULL gives all
  CT_DIM_LIST,  // ct_shape of distinct 0-based dimensions [ndim -1]
  CT_DTYPE,     // ct_dtype; NULL gives CT_AUTO
  CT_DEVICE     // const ct_device *; NULL gives NULL
} ct_parameter_kind;

#define CT_NO_WHOLE INT64_MIN

typedef struct {
  const int64_t *at;
  int64_t count;
} ct_wholes;

typedef struct {
  const char *name; // the user's, for messages
  ct_parameter_kind kind;
  size_t offset; // of its field
  bool is_optional;
  const char *const *choices; // ends with NULL
} ct_parameter;

// clang-format off
#define CT_PARAMETERS(...) (const ct_parameter[]){__VA_ARGS__, {0}}
#define CT_INPUT(kind, name) {#name, CT_##kind, 0, false, NULL}
#define CT_FIELD(kind, type, name) {#name, CT_##kind, offsetof(type, name), false, NULL}
#define CT_OPTIONAL(kind, type, name) {#name, CT_##kind, offsetof(type, name), true, NULL}
#define CT_ONE_OF(choices, type, name) {#name, CT_CHOICE, offsetof(type, name), false, choices}
#define CT_NAMES(...) (const char *const[]){__VA_ARGS__, NULL}
// clang-format on

enum {
  CT_RANDOM = 1 << 0,           // takes a key from the host's generator
  CT_WRITES = 1 << 1,           // changes its first input in place, and returns that
  CT_SHAPED_BY_VALUES = 1 << 2, // the shape of a result depends on the values of an input
  CT_ON_HOST = 1 << 3,          // reads or writes elements outside the kernels that tapes see
  CT_GIVES_VIEWS = 1 << 4,      // its results are meant to alias an input
  CT_GIVES_LIST = 1 << 5,       // the forward function sets `results` and their count
  // Without one of these two or CT_GIVES_VIEWS, complex inputs and dtypes are refused.
  CT_TAKES_COMPLEX = 1 << 6,   // its rule holds for them as it is
  CT_HOLOMORPHIC = 1 << 7,     // its rule holds for the conjugates of their gradients
  CT_GIVES_SUBSCRIPT = 1 << 8, // its result is a copy that users may take for a view
  // For graphs (src/graph).
  CT_UNSEEN = 1 << 9,          // it changes nothing that a user can see, or only makes a constant
  CT_DIFFERENTIATES = 1 << 10, // it runs a backward pass
  CT_WRITES_HISTORY = 1 << 11, // with CT_WRITES: it changes the history, and not the values
  // Its `wide` inputs stay as they are if all have one half float that their device takes.
  CT_TAKES_HALVES = 1 << 12,
};

enum { CT_OWN_RESULTS = 4, CT_MAX_ARGUMENT_BYTES = 1024, CT_RESULTS = -1, CT_ALL_OPTIONAL = -1 };

typedef struct ct_operation ct_operation;
typedef struct ag_pass ag_pass;
typedef struct ag_flow ag_flow;

// One application of an operation. The caller sets the fields down to `weak`.
typedef struct {
  const ct_operation *operation;
  const void *arguments;
  int count;
  ct_tensor *const *inputs;
  unsigned weak;      // a bit for each input that was an R value, and so does not decide a dtype
  size_t extra_bytes; // the forward function may put longer arguments in the place of those given
  int result_count;
  ct_tensor **results;
  ct_tensor *own_results[CT_OWN_RESULTS];
} ct_invocation;

// One application of an operation to each of `size` cases. An input that `is_batched` has them
// along one more dimension, its first, and any other is the same for all. A batching rule may
// change the `inputs` and the `arguments`, which are those of `call`.
typedef struct {
  ct_invocation call;
  ct_tensor **inputs;
  void *arguments;
  const bool *is_batched;
  int64_t size;
} ct_batch;

struct ct_operation {
  const char *name;
  const ct_parameter *parameters; // NULL for an operation that only the engine applies
  size_t argument_bytes;
  int optional_from; // if not 0, the inputs from this one on may be NULL; or CT_ALL_OPTIONAL
  unsigned flags;
  // A bit for each input that is widened: half floats to float32, and integers to float64. The
  // result is then rounded once, to the float dtype that these inputs promote to.
  unsigned wide;
  const char *const *result_names; // if there are several results; ends with NULL
  unsigned constant_results;       // a bit for each float result that has no gradient

  // Checks shapes and dtypes, stores any further results, and returns the first. With `backward` it
  // computes values alone, with ct_ functions. Without, it is made of ag_ functions, which supply
  // its gradient.
  ct_tensor *(*forward)(ct_invocation *call);
  // Sets all the gradients that are wanted; see autograd/backward.h.
  void (*backward)(ag_pass *pass);
  // Optional, beside `backward`: the variables that each element of a result depends on; see
  // autograd/sparsity.h.
  ct_tensor *(*sparsity)(ag_flow *flow);
  // Whether `backward` reads input `i`, or the results if `i` is CT_RESULTS. NULL for none.
  bool (*keeps)(const ct_invocation *call, int i);
  // Called with the node's copy of the arguments when the kept values are let go.
  void (*release)(void *arguments);
  // Optional: applies it to a batch with ag_ functions, and returns the first result for all cases.
  // Without it, or if it returns NULL, the cases are run one by one. ops/mapping.h has common
  // rules.
  ct_tensor *(*batch)(ct_batch *batch);
  // Optional: a bit for each input whose values a composed forward function only hands to ag_
  // functions. A graph can then list its parts, even though it makes positions or masks of its own.
  unsigned moved;
};

static inline bool ct_takes_complex(const ct_operation *operation) {
  return (operation->flags & (CT_TAKES_COMPLEX | CT_HOLOMORPHIC | CT_GIVES_VIEWS)) != 0;
}

static inline bool ct_is_weak(const ct_invocation *call, int i) {
  return (call->weak >> i & 1) != 0;
}

// The operations that the host can apply by name.
typedef struct ct_registration {
  const ct_operation *operation;
  const struct ct_registration *next;
} ct_registration;

extern const ct_registration *ct_registrations;

// Defines `id`_operation, and registers it when the library is loaded.
#define CT_OPERATION(id, ...)                                    \
  static const ct_operation id##_operation;                      \
  __attribute__((constructor)) static void register_##id(void) { \
    static ct_registration own = {&id##_operation, NULL};        \
    own.next = ct_registrations;                                 \
    ct_registrations = &own;                                     \
  }                                                              \
  static const ct_operation id##_operation = {.name = #id, __VA_ARGS__}

#endif
