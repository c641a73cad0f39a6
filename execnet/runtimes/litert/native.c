/* The native engine for LiteRT: timestamps and loops around LiteRtRunCompiledModel, without the GIL.
 *
 * It links against nothing. Python makes the model and its buffers, and passes the function to call.
 */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../../support/clock.h"

/* Python owns this struct and all that it points to. */
typedef struct {
    int (*run)(void *model, size_t signature, size_t input_count, void **inputs, size_t output_count, void **outputs);
    void *model;
    size_t signature, input_count, output_count;
    void **buffers; /* for each input set, those of its inputs and then those of its outputs */
    const char *output_data; /* one block that holds every output */
    int64_t output_bytes;
    _Atomic int64_t running_since, cancelled;
    char padding[128]; /* keeps two workers' running_since off one cache line */
} Worker;

/* Runs the input sets order[0], order[1], ... until `count` have run, one ends past the deadline, or one fails.
 * A failure returns LiteRT's status, in a pointer as the scheduler expects it. */
void *execnet_repeat(Worker *worker, const int32_t *order, int64_t count, int64_t deadline, int64_t *starts,
                     int64_t *ends, int64_t *done) {
    int status = 0;
    int64_t index = 0, end = now_ns();
    while (index < count) {
        void **inputs = worker->buffers + (size_t)order[index] * (worker->input_count + worker->output_count);
        atomic_store_explicit(&worker->running_since, end, memory_order_relaxed);
        int64_t start = now_ns();
        status = worker->run(worker->model, worker->signature, worker->input_count, inputs, worker->output_count,
                             inputs + worker->input_count);
        end = now_ns();
        starts[index] = start;
        ends[index] = end;
        if (status) break;
        index++;
        if (end >= deadline) break;
    }
    atomic_store_explicit(&worker->running_since, 0, memory_order_relaxed);
    *done = index;
    return (void *)(intptr_t)status;
}

/* LiteRT asks this between two nodes. */
bool execnet_is_cancelled(Worker *worker) { return atomic_load_explicit(&worker->cancelled, memory_order_relaxed); }

/* The two functions that the native scheduler calls. */
void *execnet_run(Worker *worker, int32_t input_set, int64_t times[2]) {
    int64_t done;
    return execnet_repeat(worker, &input_set, 1, 0, &times[0], &times[1], &done);
}

/* The copy starts with the number of the input set. */
void *execnet_keep(const Worker *worker, int32_t input_set, int64_t *bytes, int64_t *earlier) {
    *bytes = 0;
    if (earlier && !memcmp(earlier + 1, worker->output_data, worker->output_bytes)) return earlier;
    int64_t *copy = malloc(sizeof *copy + worker->output_bytes);
    if (copy) {
        copy[0] = input_set;
        memcpy(copy + 1, worker->output_data, worker->output_bytes);
    }
    *bytes = copy ? worker->output_bytes : 0;
    return copy;
}

void execnet_forget(void *copy) { free(copy); }
