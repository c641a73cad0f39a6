/* The native engine: timestamps and loops around OrtApi::Run, without the GIL.
 *
 * It links against nothing. Python registers this library as custom operators, so the runtime hands
 * RegisterCustomOps its own function table and the finished session options.
 */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../support/clock.h"

/* OrtApi is an append-only table of function pointers. A test holds these places to the runtime's header. */
enum {
    API_GetErrorCode = 1,
    API_GetErrorMessage = 2,
    API_CreateEnv = 3,
    API_CreateSession = 7,
    API_Run = 9,
    API_CloneSessionOptions = 12,
    API_CreateRunOptions = 39,
    API_RunOptionsSetRunLogSeverityLevel = 41,
    API_RunOptionsSetTerminate = 46,
    API_CreateTensorWithDataAsOrtValue = 49,
    API_GetTensorMutableData = 51,
    API_GetTensorElementType = 60,
    API_GetDimensionsCount = 61,
    API_GetDimensions = 62,
    API_GetTensorTypeAndShape = 65,
    API_CreateCpuMemoryInfo = 69,
    API_ReleaseEnv = 92,
    API_ReleaseStatus = 93,
    API_ReleaseMemoryInfo = 94,
    API_ReleaseSession = 95,
    API_ReleaseValue = 96,
    API_ReleaseRunOptions = 97,
    API_ReleaseTensorTypeAndShapeInfo = 99,
    API_ReleaseSessionOptions = 100,
    API_AddRunConfigEntry = 165,
};
enum { API_VERSION = 16, MAX_RANK = 64 };

typedef void (*Function)(void);
typedef void *Status;
typedef struct {
    const Function *(*get_api)(uint32_t version);
} ApiBase;

typedef struct {
    void *environment, *session, *run_options, *cpu_memory;
} Network;

/* Python owns these two structs and the arrays that they point to. */
typedef struct {
    const char **input_names, **output_names;
    size_t input_count, output_count;
    int64_t fresh_outputs; /* the outputs' shapes may change, so the runtime allocates them each time */
    _Atomic int64_t running_since;
    char padding[128]; /* keeps two workers' running_since off one cache line */
} Worker;

typedef struct {
    void **inputs, **outputs;
} Binding;

static const Function *api;
static _Thread_local void *captured_options;

#define CALL(name, ...) ((Status(*)(__VA_ARGS__))api[API_##name])
#define RELEASE(kind, pointer) ((void (*)(void *))api[API_Release##kind])(pointer)

Status RegisterCustomOps(void *options, const ApiBase *base) {
    api = base->get_api(API_VERSION);
    if (captured_options) RELEASE(SessionOptions, captured_options);
    captured_options = NULL;
    return CALL(CloneSessionOptions, const void *, void **)(options, &captured_options);
}

/* Copies out a status's message, releases it, and returns its code. */
int execnet_take_status(Status status, char *message, size_t size) {
    int code = ((int (*)(const void *))api[API_GetErrorCode])(status);
    snprintf(message, size, "%s", ((const char *(*)(const void *))api[API_GetErrorMessage])(status));
    RELEASE(Status, status);
    return code;
}

void execnet_close(Network *network) {
    if (network->session && network->environment) RELEASE(Session, network->session);
    if (network->run_options) RELEASE(RunOptions, network->run_options);
    if (network->cpu_memory) RELEASE(MemoryInfo, network->cpu_memory);
    if (network->environment) RELEASE(Env, network->environment);
    *network = (Network){0};
}

/* Loads with the options that this thread last registered the library on. A session that is already set is
 * only borrowed, and has no environment. */
Status execnet_open(Network *network, const char *path, int severity) {
    /* The environment is counted, and one a process: this is Python's own, with its pool and arena. */
    Status status = NULL;
    if (!network->session)
        status = CALL(CreateEnv, int, const char *, void **)(severity, "execnet", &network->environment);
    if (!status) status = CALL(CreateCpuMemoryInfo, int, int, void **)(0, 0, &network->cpu_memory);
    if (!status) status = CALL(CreateRunOptions, void **)(&network->run_options);
    if (!status) status = CALL(RunOptionsSetRunLogSeverityLevel, void *, int)(network->run_options, severity);
    if (!status && !network->session)
        status = CALL(CreateSession, const void *, const char *, const void *, void **)(
            network->environment, path, captured_options, &network->session);
    RELEASE(SessionOptions, captured_options);
    captured_options = NULL;
    if (status) execnet_close(network);
    return status;
}

Status execnet_configure_runs(Network *network, const char *key, const char *value) {
    return CALL(AddRunConfigEntry, void *, const char *, const char *)(network->run_options, key, value);
}

Status execnet_cancel(Network *network) { return CALL(RunOptionsSetTerminate, void *)(network->run_options); }

Status execnet_wrap(Network *network, void *data, size_t bytes, const int64_t *shape, size_t rank, int type,
                    void **value) {
    return CALL(CreateTensorWithDataAsOrtValue, const void *, void *, size_t, const int64_t *, size_t, int, void **)(
        network->cpu_memory, data, bytes, shape, rank, type, value);
}

/* `shape` has room for MAX_RANK sizes; a larger rank is reported, and its sizes are left out. */
Status execnet_view(void *value, void **data, int64_t *shape, size_t *rank, int *type) {
    void *info = NULL;
    Status status = CALL(GetTensorTypeAndShape, const void *, void **)(value, &info);
    if (!status) status = CALL(GetTensorElementType, const void *, int *)(info, type);
    if (!status) status = CALL(GetDimensionsCount, const void *, size_t *)(info, rank);
    if (!status && *rank <= MAX_RANK) status = CALL(GetDimensions, const void *, int64_t *, size_t)(info, shape, *rank);
    if (!status) status = CALL(GetTensorMutableData, void *, void **)(value, data);
    if (info) RELEASE(TensorTypeAndShapeInfo, info);
    return status;
}

void execnet_release(void **values, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (values[index]) RELEASE(Value, values[index]);
        values[index] = NULL;
    }
}

/* Runs bindings[order[0]], bindings[order[1]], ... until `count` have run, one ends past the deadline, or one fails. */
Status execnet_repeat(Network *network, Worker *worker, const Binding *bindings, const int32_t *order, int64_t count,
                      int64_t deadline, int64_t *starts, int64_t *ends, int64_t *done) {
    Status (*run)(void *, const void *, const char *const *, void *const *, size_t, const char *const *, size_t,
                  void **) = (Status(*)(void *, const void *, const char *const *, void *const *, size_t,
                                        const char *const *, size_t, void **))api[API_Run];
    Status status = NULL;
    int64_t index = 0, end = now_ns();
    while (index < count) {
        const Binding *binding = &bindings[order[index]];
        if (worker->fresh_outputs) execnet_release(binding->outputs, worker->output_count);
        atomic_store_explicit(&worker->running_since, end, memory_order_relaxed);
        int64_t start = now_ns();
        status = run(network->session, network->run_options, worker->input_names, binding->inputs,
                     worker->input_count, worker->output_names, worker->output_count, binding->outputs);
        end = now_ns();
        starts[index] = start;
        ends[index] = end;
        if (status) break;
        index++;
        if (end >= deadline) break;
    }
    atomic_store_explicit(&worker->running_since, 0, memory_order_relaxed);
    *done = index;
    return status;
}

/* A tensor's type and shape. Forms lie end to end, and a rank of 0 with a type of 0 fits no tensor. */
typedef struct {
    int64_t type, bytes, rank, shape[];
} Form;

static const Form *next_form(const Form *form) { return (const Form *)(form->shape + form->rank); }

static int copy_if_it_fits(void *value, const Form *form, void *target) {
    int64_t shape[MAX_RANK];
    void *data;
    size_t rank;
    int type;
    Status status = execnet_view(value, &data, shape, &rank, &type);
    if (status) RELEASE(Status, status);
    if (status || type != form->type || rank != (size_t)form->rank) return 0;
    if (memcmp(shape, form->shape, rank * sizeof *shape)) return 0;
    if (form->bytes) memcpy(target, data, form->bytes);
    return 1;
}

/* Input sets of one form, all in words of eight bytes. */
typedef struct {
    int64_t network, worker, binding; /* addresses, like `forms` */
    int64_t forms;                    /* of the inputs, and then those that are expected of the outputs */
    int64_t count, done;
    int64_t rows[]; /* for each set: its start, its end, and the addresses of its inputs and of room for its outputs */
} Batch;

#define AT(address) ((void *)(intptr_t)(address))

/* Binds, runs and reads each set. It stops at a failure, and at outputs of other forms than expected, which it leaves
 * in the binding for the caller to read and release. */
Status execnet_answer(Batch *batch) {
    Network *network = AT(batch->network);
    Worker *worker = AT(batch->worker);
    const Binding *binding = AT(batch->binding);
    const int32_t only = 0;
    batch->done = 0;
    for (int64_t *word = batch->rows, ran; batch->done < batch->count; batch->done++) {
        const Form *form = AT(batch->forms);
        int64_t *start = word++, *end = word++;
        Status status = NULL;
        for (size_t at = 0; !status && at < worker->input_count; at++, form = next_form(form))
            status = execnet_wrap(network, AT(*word++), form->bytes, form->shape, form->rank, form->type,
                                  &binding->inputs[at]);
        if (!status) status = execnet_repeat(network, worker, binding, &only, 1, 0, start, end, &ran);
        execnet_release(binding->inputs, worker->input_count);
        if (status) return status;
        for (size_t at = 0; at < worker->output_count; at++, form = next_form(form))
            if (!copy_if_it_fits(binding->outputs[at], form, AT(*word++))) return NULL;
        execnet_release(binding->outputs, worker->output_count);
    }
    return NULL;
}

/* What the native scheduler calls. */
typedef struct {
    Network *network;
    Worker *worker;
    const Binding *bindings;
    const int64_t *output_bits; /* the size of one element of each output */
} Context;

Status execnet_run(const Context *context, int32_t input_set, int64_t times[2]) {
    int64_t done;
    return execnet_repeat(context->network, context->worker, context->bindings, &input_set, 1, 0, &times[0], &times[1],
                          &done);
}

/* Whether a copy that execnet_keep made has the outputs as they are now. */
static bool holds_outputs(const int64_t *copy, const Context *context, int32_t input_set) {
    for (size_t index = 0; index < context->worker->output_count; index++) {
        int64_t shape[MAX_RANK], size = copy[2];
        void *data;
        size_t rank = 0;
        int type;
        Status status = execnet_view(context->bindings[input_set].outputs[index], &data, shape, &rank, &type);
        if (status) RELEASE(Status, status);
        if (status || (int64_t)rank != copy[1] || memcmp(shape, copy + 3, rank * sizeof *copy)) return false;
        if (size && memcmp(data, copy + 3 + rank, size)) return false;
        copy += 3 + rank + (size + 7) / 8;
    }
    return true;
}

/* A copy of the outputs, or NULL. For each there is its type, rank, size in bytes and shape, and then its data, all
 * in words of eight bytes. */
void *execnet_keep(const Context *context, int32_t input_set, int64_t *bytes, void *earlier) {
    *bytes = 0;
    if (earlier && holds_outputs(earlier, context, input_set)) return earlier;
    int64_t *copy = calloc(1, sizeof *copy), words = 0;
    for (size_t index = 0; copy && index < context->worker->output_count; index++) {
        int64_t shape[MAX_RANK], elements = 1, *grown = NULL;
        void *data;
        size_t rank = 0;
        int type;
        Status status = execnet_view(context->bindings[input_set].outputs[index], &data, shape, &rank, &type);
        if (status) RELEASE(Status, status);
        if (!status && rank <= MAX_RANK) {
            for (size_t axis = 0; axis < rank; axis++) elements *= shape[axis];
            int64_t size = (elements * context->output_bits[index] + 7) / 8, start = words;
            words += 3 + rank + (size + 7) / 8;
            if ((grown = realloc(copy, words * sizeof *copy))) {
                memcpy(grown + start, (int64_t[]){type, rank, size}, 3 * sizeof *copy);
                memcpy(grown + start + 3, shape, rank * sizeof *copy);
                if (size) memcpy(grown + start + 3 + rank, data, size);
            }
        }
        if (!grown) free(copy);
        copy = grown;
    }
    *bytes = copy ? words * sizeof *copy : 0;
    return copy;
}

void execnet_forget(void *copy) { free(copy); }
