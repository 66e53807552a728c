// The entries for random tensors.
#include "bridge.h"

#include "ops/promote.h"
#include "ops/random.h"
#include "ops/transfer.h"

// 16 bits at a time, which every generator of R's gives.
static uint64_t random_key(void) {
  uint64_t key = 0;
  GetRNGstate();
  for (int i = 0; i < 4; i++)
    key = key << 16 | (uint64_t)(unif_rand() * 65536);
  PutRNGstate();
  return key;
}

SEXP call_rand(SEXP size, SEXP dtype, SEXP is_normal, SEXP device) {
  ct_shape shape = ctr_shape(size, "size");
  const ct_device *where = ctr_device(device, &ct_cpu);
  ct_dtype wanted = ctr_dtype(dtype, ct_default_float());
  return ctr_wrap(
      (ctr_flag(is_normal, "normal") ? ct_randn : ct_rand)(where, random_key(), &shape, wanted));
}

SEXP call_randint(SEXP low, SEXP high, SEXP size, SEXP dtype, SEXP device) {
  ct_shape shape = ctr_shape(size, "size");
  const ct_device *where = ctr_device(device, &ct_cpu);
  return ctr_wrap(ct_randint(where, random_key(), ctr_whole(low, "low"), ctr_whole(high, "high"),
                             &shape, ctr_dtype(dtype, CT_INT64)));
}

SEXP call_randperm(SEXP n, SEXP dtype, SEXP device) {
  const ct_device *where = ctr_device(device, &ct_cpu);
  return ctr_wrap(ct_to_device(
      ct_randperm(random_key(), ctr_count(n, "n"), ctr_dtype(dtype, CT_INT64)), where));
}

// R's doubles are not rounded on their way to being probabilities.
static ct_tensor *weights_of(SEXP input, SEXP device) {
  ct_tensor *x = ctr_tensor_as(input, ctr_is_tensor(input) ? CT_AUTO : CT_FLOAT64, "input");
  return ctr_checked(ct_to_device(x, ctr_device(device, ct_device_of(x))));
}

SEXP call_bernoulli(SEXP input, SEXP dtype, SEXP device) {
  ct_tensor *x = weights_of(input, device);
  ct_dtype wanted = ctr_dtype(dtype, ctr_is_tensor(input) ? x->dtype : ct_default_float());
  return ctr_wrap(ct_bernoulli(random_key(), x, wanted));
}

SEXP call_normal(SEXP mean, SEXP std, SEXP size, SEXP dtype, SEXP device) {
  ct_tensor *x[2];
  const SEXP values[] = {mean, std};
  const char *const args[] = {"mean", "std"};
  ctr_operands(2, values, args, CTR_FLOAT, true, x);
  const ct_device *where = ctr_device(device, ct_common_device(x, 2));
  ct_dtype wanted = ctr_dtype(dtype, ct_float_of(ct_result_type(x, 2)));
  for (int i = 0; i < 2; i++) {
    if (!x[i]->is_scalar && ct_is_float(wanted))
      x[i] = ctr_tensor_as(values[i], wanted, args[i]);
  }
  ct_shape shape = size == R_NilValue ? x[0]->shape : ctr_shape(size, "size");
  ctr_check(size != R_NilValue || ct_shape_broadcast(&shape, &x[1]->shape));
  return ctr_wrap(ag_record_no_rule(ct_normal(where, random_key(), x[0], x[1], &shape, wanted),
                                    "`tch_normal()`", x, 2));
}

SEXP call_multinomial(SEXP input, SEXP num_samples, SEXP replacement, SEXP dtype, SEXP device) {
  return ctr_wrap(ct_multinomial(random_key(), weights_of(input, device),
                                 ctr_count(num_samples, "num_samples"),
                                 ctr_flag(replacement, "replacement"), ctr_dtype(dtype, CT_INT64)));
}
