// The optimizer step of core/update.h, for the float type T.

CT_INLINE void TYPED(update_with)(const ct_update u, T *restrict x, const T *restrict grad,
                                  T *restrict first, T *restrict second, T *restrict third,
                                  int64_t n) {
  for (int64_t i = 0; i < n; i++)
    CT_UPDATE_ELEMENT(T, LIBM(sqrt), u, x, grad, first, second, third, i);
}

CT_INLINE void TYPED(divided_update)(const ct_update u, T *restrict x, const T *restrict grad,
                                     T *restrict first, T *restrict second, T *restrict third,
                                     int64_t n) {
  for (int64_t i = 0; i < n; i++)
    CT_DIVIDED_UPDATE_ELEMENT(T, LIBM(sqrt), u, x, grad, first, second, third, i);
}

// One loop for each set of moments, so that none of them branches.
static void TYPED(update)(const ct_update *u, void *const state[1 + CT_MOMENTS], const void *grad,
                          int64_t n) {
  T *x = state[0], *first = state[1], *second = state[2], *third = state[3];
  bool divides = second && u->divides_first;
  if (divides && first && third)
    TYPED(divided_update)(*u, x, grad, first, second, third, n);
  else if (divides && first)
    TYPED(divided_update)(*u, x, grad, first, second, NULL, n);
  else if (divides && third)
    TYPED(divided_update)(*u, x, grad, NULL, second, third, n);
  else if (divides)
    TYPED(divided_update)(*u, x, grad, NULL, second, NULL, n);
  else if (first && second && third)
    TYPED(update_with)(*u, x, grad, first, second, third, n);
  else if (first && second)
    TYPED(update_with)(*u, x, grad, first, second, NULL, n);
  else if (first)
    TYPED(update_with)(*u, x, grad, first, NULL, NULL, n);
  else
    TYPED(update_with)(*u, x, grad, NULL, NULL, NULL, n);
}
