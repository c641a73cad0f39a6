/* Drives the native scheduler through each kind of plan, for the sanitizers to watch. */
#include "native.c"

#include <assert.h>
#include <stdio.h>

enum { WORKERS = 4, NETWORKS = 2, COUNT = 20000, FAILING_SET = 2 };

static void *run_one(void *context, int32_t input_set, int64_t times[2]) {
    times[0] = now_ns();
    ++*(int64_t *)context; /* a race, if two workers ever share a context */
    times[1] = now_ns();
    return input_set == FAILING_SET ? malloc(1) : NULL;
}

static void *keep_one(void *context, int32_t input_set, int64_t *bytes, void *earlier) {
    (void)context;
    if (earlier && *(int32_t *)earlier == 0) return earlier;
    int32_t *copy = malloc(sizeof *copy);
    *copy = input_set;
    *bytes = 1 << 16; /* so that the workers must wait for room */
    return copy;
}

typedef struct {
    Scheduler *scheduler;
    int worker;
} Seat;

static void *work(void *seat) {
    execnet_work(((Seat *)seat)->scheduler, ((Seat *)seat)->worker);
    return NULL;
}

static void *first_of(Scheduler *scheduler, const Completion *completion) {
    lock(scheduler);
    void *first = scheduler->plan.traffic[completion->traffic].firsts[completion->input_set];
    unlock(scheduler);
    return first;
}

/* Returns how many inferences completed. The plan is stopped after `stop_after` of them. */
static int64_t carry_out(Plan plan, int streams, int64_t gap_ns, int64_t stop_after, int *state) {
    static Completion batch[COMPLETIONS];
    static const int32_t order[] = {0, 1, FAILING_SET};
    int64_t counters[NETWORKS][WORKERS] = {0}, completed = 0, fed = 0;
    void *contexts[NETWORKS][WORKERS], *firsts[NETWORKS][3] = {0};
    Traffic traffic[NETWORKS];
    for (int network = 0; network < NETWORKS; network++) {
        for (int worker = 0; worker < WORKERS; worker++) contexts[network][worker] = &counters[network][worker];
        traffic[network] = (Traffic){
            run_one, keep_one, contexts[network], order, firsts[network], 3, network, streams, 0, COUNT, 3000};
    }
    plan.traffic = traffic, plan.traffic_count = NETWORKS, plan.workers = WORKERS;
    plan.duration_ns = plan.max_delay_ns = INT64_MAX, plan.keep_going = true;
    Scheduler *scheduler = execnet_new(&plan);
    pthread_t threads[WORKERS];
    Seat seats[WORKERS];
    for (int worker = 0; worker < WORKERS; worker++) {
        seats[worker] = (Seat){scheduler, worker};
        pthread_create(&threads[worker], NULL, work, &seats[worker]);
    }
    do {
        for (int turn = 0; plan.open_loop && fed <= NETWORKS * COUNT && turn < 5000; turn++, fed++) {
            int32_t network = fed % NETWORKS;
            execnet_feed(scheduler, &(int64_t){fed * gap_ns}, &network, fed < NETWORKS * COUNT);
        }
        execnet_wait(scheduler, 1000000);
        if (!plan.open_loop && completed % 2) execnet_pause(scheduler, 1000000);
        int64_t count = execnet_collect(scheduler, batch, state);
        for (Completion *each = batch; each < batch + count; each++) {
            assert(each->failed == (each->input_set == FAILING_SET) && each->start >= each->scheduled);
            assert(!each->kept || *(int32_t *)each->result == each->input_set);
            if (!each->kept || each->result != first_of(scheduler, each)) free(each->result);
        }
        execnet_resume(scheduler);
        completed += count;
        if (completed >= stop_after) execnet_stop(scheduler, true);
    } while (*state == RUNNING);
    for (int worker = 0; worker < WORKERS; worker++) pthread_join(threads[worker], NULL);
    execnet_free(scheduler);
    for (int at = 0; at < NETWORKS * 3; at++) free(firsts[at / 3][at % 3]);
    return completed;
}

int main(void) {
    const int64_t all = NETWORKS * COUNT, never = INT64_MAX;
    int state;
    for (int streams = 0; streams <= 3; streams += 3) {
        assert(carry_out((Plan){.in_flight = 7}, streams, 0, never, &state) == all);
        assert(carry_out((Plan){.in_flight = 2, .as_futures = true}, streams, 0, never, &state) == all);
        assert(carry_out((Plan){.open_loop = true, .max_backlog = all}, streams, 5000, never, &state) == all);
        assert(carry_out((Plan){.open_loop = true, .max_backlog = all}, streams, 300000, 200, &state) < all);
        assert(state == DONE);
        carry_out((Plan){.open_loop = true, .max_backlog = 5}, streams, 0, never, &state);
        assert(state == OVERLOADED);
    }
    puts("ok");
}
