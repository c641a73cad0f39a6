/* The yardstick: a plain loop over OrtApi::Run on preallocated tensors, for a model with one float input and output.
 *
 *     c_loop LIBONNXRUNTIME MODEL ROWS COLUMNS CALLERS
 *
 * The wheel holds two separately linked copies of the runtime. Built as a library and registered as custom operators,
 * this loop runs on the copy that Python uses.
 *
 * For each number of seconds on stdin, it runs that long and prints the median in ns and the inferences a second.
 */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_CALLERS = 8, MAX_SAMPLES = 1 << 20 };
typedef struct {
    OrtValue *input, *output;
    int64_t *durations, count, elapsed;
} Caller;

static const OrtApi *api;
static OrtSession *session;
static OrtRunOptions *run_options; /* without them, Run makes its own each time */
static double seconds;

static void check(OrtStatus *status) {
    if (status) {
        fprintf(stderr, "%s\n", api->GetErrorMessage(status));
        exit(1);
    }
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void *loop(void *argument) {
    Caller *caller = argument;
    const char *input = "x", *output = "y";
    int64_t began = now(), end = began, count = 0;
    while (end - began < seconds * 1e9 && count < MAX_SAMPLES) {
        int64_t start = now();
        OrtStatus *status = api->Run(session, run_options, &input, (const OrtValue *const *)&caller->input, 1, &output,
                                     1, &caller->output);
        end = now();
        check(status);
        caller->durations[count++] = end - start;
    }
    caller->count = count;
    caller->elapsed = end - began;
    return NULL;
}

static int ascending(const void *a, const void *b) {
    return (*(int64_t *)a > *(int64_t *)b) - (*(int64_t *)a < *(int64_t *)b);
}

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    api = base->GetApi(ORT_API_VERSION);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 6 || atoi(argv[5]) > MAX_CALLERS) return 2;
    if (!api) RegisterCustomOps(NULL, ((const OrtApiBase *(*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase"))());
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtAllocator *allocator;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "c_loop", &environment));
    check(api->DisableTelemetryEvents(environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, 1));
    check(api->CreateSession(environment, argv[2], options, &session));
    check(api->CreateRunOptions(&run_options));
    check(api->GetAllocatorWithDefaultOptions(&allocator));

    int64_t shape[] = {atoi(argv[3]), atoi(argv[4])}, *all = malloc(sizeof(int64_t) * MAX_CALLERS * MAX_SAMPLES);
    int count = atoi(argv[5]);
    Caller callers[MAX_CALLERS];
    for (int at = 0; at < count; at++) {
        float *values;
        check(api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &callers[at].input));
        check(api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &callers[at].output));
        check(api->GetTensorMutableData(callers[at].input, (void **)&values));
        for (int64_t index = 0; index < shape[0] * shape[1]; index++) values[index] = (float)rand() / RAND_MAX;
        callers[at].durations = all + at * MAX_SAMPLES;
    }
    while (scanf("%lf", &seconds) == 1) {
        pthread_t threads[MAX_CALLERS];
        for (int at = 1; at < count; at++) pthread_create(&threads[at], NULL, loop, &callers[at]);
        loop(&callers[0]);
        int64_t total = 0;
        double rate = 0;
        for (int at = 0; at < count; at++) {
            if (at) pthread_join(threads[at], NULL);
            memmove(all + total, callers[at].durations, callers[at].count * sizeof(int64_t));
            total += callers[at].count;
            rate += callers[at].count * 1e9 / callers[at].elapsed;
        }
        qsort(all, total, sizeof(int64_t), ascending);
        printf("%lld %f\n", (long long)all[(total - 1) / 2], rate);
        fflush(stdout);
    }
    return 0;
}
