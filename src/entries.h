// Every .Call entry: ENTRY(name, number of arguments). R calls C_name, and call_name() answers.

// handle.c
ENTRY(pointer, 1)
ENTRY(rewrap, 1)

// arguments.c
ENTRY(describe, 1)
ENTRY(number, 2)
ENTRY(wholes, 2)
ENTRY(dim_among, 3)

// from_r.c, to_r.c, text.c
ENTRY(tensor, 3)
ENTRY(as_tensor, 2)
ENTRY(exact, 3)
ENTRY(index, 2)
ENTRY(operands, 2)
ENTRY(to_array, 1)
ENTRY(to_vector, 2)
ENTRY(peek, 2)
ENTRY(decode_text, 1)
ENTRY(integer_text, 1)

// properties.c
ENTRY(dtype, 1)
ENTRY(type_name, 1)
ENTRY(shape, 1)
ENTRY(dim, 1)
ENTRY(numel, 1)
ENTRY(stride, 1)
ENTRY(storage_offset, 1)
ENTRY(is_column_major, 1)
ENTRY(eval, 1)
ENTRY(contiguous, 1)

// elementwise.c
ENTRY(operator, 3)
ENTRY(copy_into, 3)

// reduce.c
ENTRY(reduce, 5)
ENTRY(find_extreme, 4)
ENTRY(variance, 5)
ENTRY(norm, 4)
ENTRY(softmax, 3)

// matmul.c
ENTRY(matmul, 2)
ENTRY(matrix_product, 2)
ENTRY(linear, 3)
ENTRY(base_transpose, 1)

// view.c
ENTRY(window, 5)
ENTRY(reshape_columns, 2)
ENTRY(cat, 2)

// subscript.c
ENTRY(chosen, 3)
ENTRY(subset, 3)
ENTRY(subassign, 3)

// index.c
ENTRY(take, 4)
ENTRY(put, 5)
ENTRY(nonzero, 1)
ENTRY(positions, 2)

// sort.c
ENTRY(sort, 4)
ENTRY(search, 3)
ENTRY(scan, 3)

// linalg.c
ENTRY(solve, 3)
ENTRY(solve_triangular, 4)
ENTRY(cholesky, 2)
ENTRY(determinant, 1)
ENTRY(qr, 2)
ENTRY(svd, 2)
ENTRY(eigh, 2)
ENTRY(pinv, 3)
ENTRY(distances, 2)

// autograd.c
ENTRY(recording, 1)
ENTRY(requires_grad, 1)
ENTRY(set_requires_grad, 2)
ENTRY(grad_fn, 1)
ENTRY(get_grad, 1)
ENTRY(set_grad, 2)
ENTRY(retain_grad, 1)
ENTRY(detach, 1)
ENTRY(backward, 5)
ENTRY(no_rule, 3)
ENTRY(watch, 1)
ENTRY(watched, 1)

// function.c
ENTRY(custom, 3)

// optim.c
ENTRY(optimize, 5)
ENTRY(clear_grads, 1)
ENTRY(make_row_major, 1)

// factory.c
ENTRY(full, 5)
ENTRY(eye, 4)
ENTRY(triangle, 5)
ENTRY(arange, 5)
ENTRY(linspace, 6)

// random.c
ENTRY(rand, 4)
ENTRY(randint, 5)
ENTRY(randperm, 3)
ENTRY(bernoulli, 3)
ENTRY(normal, 5)
ENTRY(multinomial, 5)

// sparse.c
ENTRY(sparse_keys, 2)
ENTRY(coalesce, 2)
ENTRY(sparse_product, 5)

// files.c
ENTRY(is_special_file, 1)
ENTRY(has_excel_error, 2)
ENTRY(read_payload, 6)
ENTRY(write_payloads, 4)
ENTRY(write_rows, 6)
ENTRY(parse_numbers, 4)
ENTRY(from_columns, 2)

// settings.c
ENTRY(threads, 1)
ENTRY(default_dtype, 1)
ENTRY(instruction_set, 1)
ENTRY(defer_from, 1)
ENTRY(inject_fault, 2)
ENTRY(allocated, 0)
ENTRY(cgroup_limits, 1)
ENTRY(info, 0)
ENTRY(collect, 0)

// devices.c
ENTRY(device, 1)
ENTRY(cuda_info, 0)
ENTRY(memory, 0)
ENTRY(empty_cache, 0)

#undef ENTRY
