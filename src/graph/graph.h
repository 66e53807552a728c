// A graph: the operations that one run of a function has dispatched, over numbered values. It does
// not change once it is recorded, and can be run again on other inputs without the host.
//
// A composed operation appears as the operations that it is made of, so that most nodes are
// primitives. It appears whole if it has looked at the values of an input, or has computed with
// them outside the dispatcher. A node may write to a value, which then changes for its views too.
#ifndef CT_GRAPH_H
#define CT_GRAPH_H

#include "plan/tape.h"

typedef enum {
  CT_VALUE_INPUT,
  CT_VALUE_CAPTURED, // a tensor from outside, which the graph does not change
  CT_VALUE_CONSTANT, // a tensor that an operation has made from nothing that varies
  CT_VALUE_RESULT
} ct_value_kind;

typedef struct {
  ct_value_kind kind;
  int32_t base;      // the value that it is a view of, or itself
  int32_t last_use;  // the last node that reads it
  bool varies;       // whether it depends on the inputs; set only for a base
  bool is_written;   // whether a node writes to it; set only for a base
  int64_t tensor_id; // of the tensor that it was in the recorded run
  ct_tensor *tensor; // held, if it is captured or a constant
  ct_dtype dtype;
  ct_shape shape;
} ct_graph_value;

typedef struct {
  const ct_operation *operation; // NULL where its parts follow in its place
  void *arguments;               // owned
  unsigned weak;
  bool records_history; // whether gradients were being recorded
  int count, result_count;
  // Where the numbers of its inputs and of its results start in `links`. -1 stands for no tensor.
  int64_t inputs, results;
} ct_graph_node;

typedef struct {
  CT_LIST(ct_graph_value) values; // the inputs come first
  CT_LIST(ct_graph_node) nodes;
  CT_LIST(int32_t) links;
  CT_LIST(int32_t) outputs;
  int input_count;
} ct_graph;

// graph/record.c. Recordings nest, and each sees what runs inside it.

// With `lists_rules`, a backward pass is listed as the operations of its rules, and the values that
// the history has kept for them count as tensors from outside. The pass must then be recording
// history, and no other graph may be open.
bool ct_start_graph(ct_tensor *const *inputs, int count, bool lists_rules);
// Ends the innermost recording. The result is NULL if `outputs` is NULL, or if the run has done
// what a graph cannot repeat: read numbers into the host, drawn random ones, or changed a tensor
// from outside.
ct_graph *ct_end_graph(ct_tensor *const *outputs, int count);
void ct_suspend_graphs(bool is_suspended);
// A call with NULL sets the open recordings aside and returns them, so that new recordings are no
// part of them. A second call, with what the first has returned, opens them again, but leaves them
// suspended.
void *ct_set_graphs_aside(void *recordings);
void ct_graph_free(ct_graph *graph);

// graph/run.c. These dispatch the operations again, so they are differentiated and recorded like
// any others. They fail if the inputs would have taken another branch than the recorded ones.

// A tape takes the graph's captured tensors for constants, so all that can change must be inputs.
bool ct_run_graph(const ct_graph *graph, ct_tensor *const *inputs, ct_tensor **outputs);
// Runs the graph for many cases at once. Each input and output has one more dimension, its first,
// which runs over the cases.
bool ct_run_batched(const ct_graph *graph, ct_tensor *const *inputs, ct_tensor **outputs,
                    bool keeps_history);

#endif
