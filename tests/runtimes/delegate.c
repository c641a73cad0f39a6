/* An external delegate for LiteRT. It writes its options to options.txt, and with take=first it takes node 0. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    void *init, *free;
    int (*prepare)(void *, void *), (*invoke)(void *, void *);
    void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *external, *async_kernel;
    uint64_t inplace;
} Registration;

typedef struct Context {
    void *earlier[8];
    int (*replace_nodes)(struct Context *, Registration, const int *nodes, void *delegate);
} Context;

typedef struct Delegate {
    void *data;
    int (*prepare)(Context *, struct Delegate *);
    void *later[6];
} Delegate;

static int takes_first;
static int do_nothing(void *context, void *node) { return !context || !node; }

static int prepare(Context *context, Delegate *delegate) {
    static const int count_and_nodes[] = {1, 0};
    Registration kernel = {.prepare = do_nothing, .invoke = do_nothing, .builtin_code = 51, .custom_name = "Test"};
    return takes_first ? context->replace_nodes(context, kernel, count_and_nodes, delegate) : 0;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
    static Delegate delegate = {.prepare = prepare};
    FILE *file = fopen("options.txt", "w");
    for (size_t index = 0; index < count; index++) {
        fprintf(file, "%s=%s\n", keys[index], values[index]);
        takes_first |= !strcmp(values[index], "first") || !strcmp(keys[index], "backends");
    }
    fclose(file);
    return &delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) {}
