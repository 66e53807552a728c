// Every .Call entry: ENTRY(name, number of arguments). R calls C_name, and call_name() answers.

// handle.c
ENTRY(pointer, 1)
ENTRY(rewrap, 1)

// arguments.c
ENTRY(describe, 1)
ENTRY(number, 2)

// from_r.c, to_r.c, text.c
ENTRY(tensor, 2)
ENTRY(as_tensor, 2)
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
ENTRY(dim_number, 2)
ENTRY(stride, 1)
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
ENTRY(base_transpose, 1)

// factory.c
ENTRY(full, 4)
ENTRY(eye, 3)
ENTRY(arange, 4)
ENTRY(linspace, 5)

// random.c
ENTRY(rand, 3)
ENTRY(randint, 4)
ENTRY(randperm, 2)
ENTRY(bernoulli, 2)
ENTRY(normal, 4)
ENTRY(multinomial, 4)

// settings.c
ENTRY(threads, 1)
ENTRY(default_dtype, 1)
ENTRY(instruction_set, 1)
ENTRY(defer_from, 1)
ENTRY(info, 0)
ENTRY(release_small, 0)
ENTRY(memory, 0)
ENTRY(empty_cache, 0)

#undef ENTRY
