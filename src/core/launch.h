// The one way to a device's kernels, and so the place where a tape (src/plan) sees them.
#ifndef CT_LAUNCH_H
#define CT_LAUNCH_H

#include "core/device.h"
#include "core/operation.h"
#include "core/thread.h"

typedef struct {
  _Alignas(CT_APART) int running;
  int unrecorded;
} ct_depths;

extern ct_depths ct_thread_depths[CT_MAX_THREADS];

// Like `errno`, each of these two is a variable of the calling thread.
// How many operations are running, one inside the other.
#define ct_running (ct_thread_depths[ct_thread_number()].running)
// While this is above 0, a tape sees nothing.
#define ct_unrecorded (ct_thread_depths[ct_thread_number()].unrecorded)

// How often a kernel was asked for outside an operation. The tests require this to stay 0.
extern int64_t ct_stray_launches;

// Why a function cannot be replayed.
typedef enum {
  CT_REPLAYABLE,
  CT_READS_VALUES,
  CT_SHAPE_FROM_VALUES,
  CT_USES_SPARSE,
  CT_USES_PINNED,
  CT_USES_UNKNOWN_TENSOR,
  CT_USES_OLD_GRAPH,
  CT_LEAVES_GRAPH,
  CT_CATCHES_ERROR,
  CT_DRAWS_ON_HOST,
  CT_USES_SETTINGS,
  CT_USES_HOOK,
  CT_CHANGES_SHAPE,
  CT_TOO_LONG
} ct_obstacle;

// What the engine tells a tape while that is being recorded. A value is *fixed* if it depends on
// none of the function's inputs, so that every run gives the same.
typedef struct {
  ct_device kernels; // each notes its launch, then calls the real device
  void (*note_transfer)(const ct_tensor *out, const ct_tensor *x);
  // A finished operation, whose kernels were not recorded, that is to be replayed as a whole.
  void (*note_whole)(const ct_invocation *call);
  bool (*is_fixed)(const ct_tensor *x);
  // The host is about to read `x`. Logical values become a check in the plan.
  void (*note_read)(ct_tensor *x);
  // Whether `x` has the buffer of an input, which nothing has written to.
  bool (*is_input)(const ct_tensor *x);
  // A replay is to go ahead only if the integers in that buffer are no larger in size than `bound`.
  void (*assume_bound)(const ct_tensor *x, double bound);
  void (*refuse)(ct_obstacle obstacle);
  int64_t newborn;    // the mark for a new buffer
  int64_t first_node; // the serial number from which nodes are the tape's own
  bool sees_offsets;  // something has depended on where a view starts in its base
} ct_recorder;

// NULL unless a tape is being recorded.
extern ct_recorder *ct_active_recorder;
// Whether there is a recording, even one that is suspended or has met an obstacle.
extern bool ct_is_taping;

static inline ct_recorder *ct_recorder_now(void) {
  return ct_active_recorder && ct_unrecorded == 0 ? ct_active_recorder : NULL;
}

// What the engine tells the graphs that are being recorded (src/graph).
typedef struct {
  ct_tensor *(*dispatch)(ct_invocation *call);
  void (*note_look)(const ct_tensor *x); // an operation is about to decide by the values of `x`
  void (*note_read)(ct_tensor *x);       // the host is about to read them
  void (*refuse)(void);
} ct_graph_hooks;

// NULL unless a graph is being recorded.
extern const ct_graph_hooks *ct_graph_recorder;

static inline void ct_note_look(const ct_tensor *x) {
  if (ct_graph_recorder && ct_unrecorded == 0)
    ct_graph_recorder->note_look(x);
}

// For what a graph cannot repeat, and a tape can.
static inline void ct_refuse_graph(void) {
  if (ct_graph_recorder && ct_unrecorded == 0)
    ct_graph_recorder->refuse();
}

static inline void ct_refuse_replay(ct_obstacle obstacle) {
  ct_refuse_graph();
  if (ct_recorder_now())
    ct_active_recorder->refuse(obstacle);
}

// Whether a tape is being recorded, and `x` may have other values when it is replayed. Code that
// decides by the values of a tensor must ask this first.
static inline bool ct_varies(const ct_tensor *x) {
  ct_note_look(x);
  return ct_recorder_now() && !ct_active_recorder->is_fixed(x);
}

// For the code that reads `x` on the host, which must then do so with `ct_unrecorded` raised.
static inline void ct_note_read(ct_tensor *x) {
  if (ct_varies(x))
    ct_active_recorder->note_read(x);
}

// The table through which to call a kernel of `device`.
static inline const ct_device *ct_launcher(const ct_device *device) {
  if (ct_running == 0)
    ct_stray_launches++;
  return ct_recorder_now() ? &ct_active_recorder->kernels : device;
}

#endif
