// Every .Call entry: ENTRY(name, number of arguments). R calls C_name, and call_name() answers. A
// HOST_ENTRY reads or writes elements itself, and so runs inside the operation `host`. A BARE_ENTRY
// does not touch the engine.

// arguments.c
ENTRY(describe, 1)
ENTRY(flag, 2)
ENTRY(choice, 3)
ENTRY(number, 3)
ENTRY(wholes, 2)
ENTRY(sizes, 1)
ENTRY(dim_among, 3)
ENTRY(dims_among, 3)
ENTRY(broadcast_shape, 1)
ENTRY(complete_sizes, 2)
ENTRY(product_shapes, 3)
ENTRY(check_shape, 4)

// convert.c, text.c
ENTRY(as_tensor, 2)
ENTRY(narrowed, 3)
ENTRY(exact, 3)
ENTRY(index, 2)
ENTRY(operands, 2)
ENTRY(to_array, 1)
ENTRY(to_vector, 2)
HOST_ENTRY(peek, 2)
HOST_ENTRY(decode_text, 1)
HOST_ENTRY(integer_text, 1)

// properties.c
ENTRY(pointer, 1)
ENTRY(rewrap, 1)
ENTRY(dtype, 1)
ENTRY(shape, 1)
ENTRY(dim, 1)
ENTRY(numel, 1)
ENTRY(stride, 1)
ENTRY(storage_offset, 1)
ENTRY(is_contiguous, 1)
ENTRY(is_column_major, 1)
ENTRY(may_hold_na, 1)

// elementwise.c
ENTRY(operator, 3)

// autograd.c
ENTRY(recording, 1)
ENTRY(requires_grad, 1)
ENTRY(set_requires_grad, 2)
ENTRY(grad_fn, 1)
ENTRY(get_grad, 1)
ENTRY(set_grad, 2)
ENTRY(retain_grad, 1)
ENTRY(backward, 5)
ENTRY(no_rule, 3)
ENTRY(next_serial, 0)
ENTRY(graph_ends, 2)
ENTRY(watch, 1)
ENTRY(unwatch, 1)
ENTRY(watched, 1)

// sparsity.c
ENTRY(trace_moves, 1)
ENTRY(follow_corners, 1)
HOST_ENTRY(find_sparsity, 3)
ENTRY(is_quadratic, 2)
ENTRY(cut_candidates, 2)
HOST_ENTRY(rate_candidates, 3)
ENTRY(set_cuts, 2)
HOST_ENTRY(list_terms, 4)

// function.c
ENTRY(custom, 3)
ENTRY(hooks, 2)

// optim.c
ENTRY(optimize, 3)
ENTRY(check_not_lost, 1)
ENTRY(use_settings, 1)
ENTRY(clear_grads, 1)

// compile.c
ENTRY(find_variable, 3)
ENTRY(find_functions, 3)
ENTRY(find_data, 3)
ENTRY(sort_methods, 2)
ENTRY(pattern_of, 2)
ENTRY(changed_variable, 2)
ENTRY(start_recording, 2)
ENTRY(recording_key, 0)
ENTRY(end_recording, 0)
ENTRY(suspend_recording, 1)
ENTRY(note_constant, 1)
ENTRY(review_recording, 4)
ENTRY(make_plan, 3)
ENTRY(plan_figures, 1)
ENTRY(replay, 3)
ENTRY(stamp, 2)
ENTRY(is_current, 2)
ENTRY(weak_reference, 2)
ENTRY(referred, 1)

// graph.c
ENTRY(record_graph, 3)
ENTRY(suspend_graphs, 1)
ENTRY(run_graph, 3)
ENTRY(free_graph, 1)

// solvers.c
ENTRY(add_branch, 4)
ENTRY(solver_runs, 0)

// plans.c
ENTRY(record_plan, 3)
ENTRY(replay_plans, 2)

// lift.c
BARE_ENTRY(active_functions, 2)
BARE_ENTRY(choose_dispatch, 3)
BARE_ENTRY(has_class, 2)
BARE_ENTRY(has_method, 3)
BARE_ENTRY(has_tensor, 1)
BARE_ENTRY(holds_tensor, 1)
BARE_ENTRY(is_inert, 1)

// shortcuts.c
ENTRY(combine_simply, 3)
ENTRY(map_simply, 2)
ENTRY(compare_simply, 3)
ENTRY(recycle_simply, 2)
ENTRY(join_simply, 1)
ENTRY(put_simply, 3)

// files.c
ENTRY(is_special_file, 1)
ENTRY(sync_path, 1)
ENTRY(has_excel_error, 2)
HOST_ENTRY(read_payload, 6)
HOST_ENTRY(write_payloads, 4)
HOST_ENTRY(write_rows, 6)
HOST_ENTRY(parse_numbers, 4)
HOST_ENTRY(from_columns, 3)

// settings.c
ENTRY(dtype_table, 0)
ENTRY(threads, 1)
ENTRY(default_dtype, 1)
ENTRY(instruction_set, 1)
ENTRY(defer_from, 1)
ENTRY(inject_fault, 2)
ENTRY(allocated, 0)
ENTRY(dispatch_report, 0)
ENTRY(cgroup_limits, 1)
ENTRY(info, 0)
ENTRY(collect, 0)

// sample.c
ENTRY(new_chains, 3)
ENTRY(run_chains, 5)
ENTRY(chain_question, 2)
ENTRY(answer_chain, 3)
ENTRY(chain_progress, 1)
ENTRY(end_chains, 2)

// convergence.c
ENTRY(describe_draws, 5)

// threads.c
ENTRY(run_on_threads, 4)

// devices.c
ENTRY(device, 1)
ENTRY(cuda_info, 0)
ENTRY(memory, 0)
ENTRY(empty_cache, 0)

#undef ENTRY
#undef HOST_ENTRY
#undef BARE_ENTRY
