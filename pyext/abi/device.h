// The built-in device, as shim sees it: memory, streams and events.
//
// The current device and stream belong to a thread, so shim keeps them and
// names them in each call.
#pragma once

#include <stddef.h>

#include "gate.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  NPU_MAX_DEVICES = 64,
  // Segments start and end on multiples of 1 << NPU_GRANULE_BITS, below
  // 1 << NPU_ADDRESS_BITS.
  NPU_GRANULE_BITS = 21,
  NPU_ADDRESS_BITS = 48,
  // The id of the stream on which each device runs the callbacks of futures.
  NPU_CALLBACK_STREAM = 5 << 5,
};

typedef enum npu_owner {
  NPU_OWNER_NONE,
  NPU_OWNER_DEVICE,
  NPU_OWNER_PINNED,
  NPU_OWNER_SCRATCH,
  NPU_OWNER_HOST,
} npu_owner;

// What autograd was doing at an allocation.
typedef enum npu_phase {
  NPU_PHASE_FORWARD,
  NPU_PHASE_BACKWARD,
  NPU_PHASE_RECOMPUTE,
} npu_phase;

// Lets shim skip the ordering check without entering Go. Use atomics on both.
typedef struct npu_signals {
  uint32_t watching;  // a race is possible, so Go must hear of every op
  uint32_t waits;     // goes up whenever earlier work may have been waited for
  uint32_t copies;  // unless 0, Go must hear of every wait, and of the host's use of pinned memory
  uint32_t graphs;  // unless 0, Go must admit every op
} npu_signals;

// What start-up fixes for the life of the process.
typedef struct npu_started {
  int32_t device_count;
  // One npu_owner for each granule of the address space. Go writes it, and it
  // can be read without entering Go, even in a forked child.
  const uint8_t* owners;
  npu_signals* signals;
  // Atomically putting an address in place of the first NULL here releases it, without entering Go.
  void** drop_box;
  size_t drop_box_size;
} npu_started;

// Stream 0 is each device's default stream.
typedef struct npu_stream {
  int32_t device;
  int64_t id;
} npu_stream;

// Which bytes between the ends of an access are touched.
typedef enum npu_layout {
  NPU_LAYOUT_DENSE,    // all
  NPU_LAYOUT_STRIDED,  // the first, the last and some between
  NPU_LAYOUT_INDEXED,  // some, which depend on the values of other tensors
} npu_layout;

// An op's use of one tensor. `buffer` is where its storage starts.
typedef struct npu_access {
  uintptr_t buffer, start, end;
  uint8_t layout, writes;
  uintptr_t feeds;  // for the read of a non-blocking download: where its pinned storage starts
} npu_access;

typedef struct npu_collective {
  char* op;
  int64_t group;  // not negative
  npu_stream caller;
  npu_access* accesses;
  size_t count;
  uint8_t spares_inputs;  // the part of an output that is also an input is not written
} npu_collective;

typedef struct npu_launched {
  npu_stream stream;  // the group's, whose id is negative
  uint64_t done;      // an event, for the caller to destroy
} npu_launched;

// See npucore/graph.Need.
typedef enum npu_need {
  NPU_NEED_NOTHING,
  NPU_NEED_HOST_WAIT,
  NPU_NEED_PAGEABLE_COPY,
  NPU_NEED_BLOCKING_COPY,
} npu_need;

typedef struct npu_stat {
  int64_t current, peak, allocated, freed;
} npu_stat;

// Each array holds all pools, the small pool and the large pool, in that order.
typedef struct npu_memory_stats {
  npu_stat allocation[3], segment[3], active[3], inactive_split[3];
  npu_stat allocated_bytes[3], reserved_bytes[3], active_bytes[3];
  npu_stat inactive_split_bytes[3], requested_bytes[3];
  int64_t num_alloc_retries, num_ooms, num_device_alloc, num_device_free;
  int64_t free_bytes, total_bytes;
} npu_memory_stats;

typedef struct npu_device_api {
  // Counts the visible devices without starting them.
  npu_error* (*count)(int32_t* count);
  // Under `torch-npu-go plan`, starts the pool of large CPU tensors and the watch on real memory,
  // and gives the pool's own map of owners. Otherwise it gives null. These three start no device.
  npu_error* (*start_plan)(const uint8_t** owners);
  npu_error* (*allocate_on_host)(size_t bytes, void** memory);
  npu_error* (*release_on_host)(void* memory);
  // Reads the settings from the process's environment, the first time that it
  // succeeds. Everything below needs it.
  npu_error* (*start)(npu_started* started);

  npu_error* (*allocate)(npu_stream stream, size_t bytes, void** memory);
  // For a kernel's own use. It is the stream's device's only if the host has no other.
  npu_error* (*allocate_scratch)(npu_stream stream, size_t bytes, void** memory);
  npu_error* (*allocate_pinned)(size_t bytes, void** memory);
  // Takes back what any function above gave.
  npu_error* (*release)(void* memory);
  // Finds the live allocation that an address lies in, or null. It searches them all.
  npu_error* (*allocation_around)(void* address, void** memory);
  npu_error* (*record_stream)(void* memory, npu_stream stream);
  // Notes the call stack that asked for device memory, for snapshots.
  npu_error* (*attribute)(void* memory, char* stack);
  // These two are for the answer of a plan.
  npu_error* (*note_origin)(void* memory, int64_t origin, int32_t phase);
  npu_error* (*note_gradient)(void* memory);
  npu_error* (*empty_cache)(void);
  npu_error* (*empty_pinned_cache)(void);
  npu_error* (*memory_stats)(int32_t device, npu_memory_stats* stats);
  npu_error* (*reset_peak_stats)(int32_t device);
  npu_error* (*reset_accumulated_stats)(int32_t device);

  npu_error* (*stream_from_pool)(int32_t device, int32_t priority, int64_t* id);
  npu_error* (*synchronize_stream)(npu_stream stream);
  npu_error* (*synchronize_device)(int32_t device);

  // Creates the event when *event is 0.
  npu_error* (*record_event)(uint64_t* event, npu_stream stream);
  npu_error* (*wait_event)(uint64_t event, npu_stream stream);
  npu_error* (*synchronize_event)(uint64_t event);
  npu_error* (*elapsed_ms)(uint64_t start, uint64_t end, double* milliseconds);
  npu_error* (*destroy_event)(uint64_t event);

  // Says that a second stream has come into use.
  npu_error* (*watch_streams)(void);
  // Queues an op. Go keeps `op`, which must never be freed, and overwrites `accesses`.
  npu_error* (*use)(char* op, npu_stream stream, npu_access* accesses, size_t count,
                    npu_findings* race);
  // Likewise for a collective, on its group's own stream and after the work so
  // far on the caller's.
  npu_error* (*launch)(npu_collective* call, npu_launched* launched, npu_findings* race);
  // Forgets a launch whose call will not be made, and destroys its event.
  npu_error* (*withdraw)(npu_launched launched);
  // Queues a non-blocking copy's use of pinned memory. Go keeps `op`.
  npu_error* (*copy)(char* op, npu_stream stream, npu_access* pinned, npu_findings* race);
  // Looks for an unfinished copy that conflicts with what the host does now.
  npu_error* (*use_on_host)(char* op, npu_access* accesses, size_t count, npu_findings* race);
  npu_error* (*forget_findings)(npu_findings findings);

  // Gives the graph that is capturing a stream, or 0.
  npu_error* (*captured_by)(npu_stream stream, int64_t* graph);
  // Refuses an op that a capture rules out, and waits for any replay that it comes after. Gives the
  // graph that takes the op, in a capture or an update, or 0 if it is to run.
  npu_error* (*admit)(char* op, npu_stream stream, int32_t need, int64_t* graph);
  // Gives a task its place in that graph. `accesses` is all that it uses of Go's device memory.
  npu_error* (*add_task)(char* op, npu_stream stream, npu_access* accesses, size_t count,
                         int64_t* place);
} npu_device_api;

#ifdef __cplusplus
}
#endif
