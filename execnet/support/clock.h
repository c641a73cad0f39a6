/* The clock of every native part. It is the one behind Python's perf_counter, so that all times can be mixed. */
#include <stdint.h>
#include <time.h>

static inline int64_t now_ns(void) {
    struct timespec time;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &time);
#else
    clock_gettime(CLOCK_MONOTONIC, &time);
#endif
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}
