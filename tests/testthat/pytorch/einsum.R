each(
  rule = c("ij,kj->ik", "ij,ij", "ij,ij->ji", "ij,kl", "ij,kj", "aB,aB->a", "...j,...j->..."),
  each(a = c(x, i), tch_einsum(rule, a, a))
)
each(rule = c("ii", "ii->i", "ij->", "ji", "ij->j", "..."), tch_einsum(rule, square))
tch_einsum("bij,bjk->bik", cube, stack)
tch_einsum("...ij,jk", cube, right)
tch_einsum("i...,...->...", cube, v)
tch_einsum("bii->b", squares)
tch_einsum("ij,jk,lk,l->i", x, right, right, v)
tch_einsum("ij,ij->j", x, tch_sum(y, dim = 1, keepdim = TRUE))
tch_einsum("ij,ik->jk", none, none)
tch_einsum(",i", tch_sum(x), v)
tch_tensordot(cube, x) ~ "torch.tensordot(cube, x)"
tch_tensordot(v, x, dims = 0) ~ "torch.tensordot(v, x, 0)"
tch_tensordot(cube, stack, dims = list(c(3, 1), c(2, 3)))
tch_tensordot(none, right, dims = 1) ~ "torch.tensordot(none, right, 1)"
each(a = c(x, v, cube, i, none), each(z = c(y, w), tch_kron(a, z)))
