/* The native scheduler: a pool with three priority queues, futures, and an open loop, without the GIL.
 *
 * It knows no runtime, only a function that runs one inference. Python starts the threads, and each of them calls
 * execnet_work. Another Python thread feeds the planned arrivals in, and collects the completions in batches.
 * One mutex guards everything. dispatch.py and open_loop.py are the reference for what this must do.
 */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "../support/clock.h"

enum {
    PRIORITIES = 3,
    EXPIRE_RATE = 3,
    COMPLETIONS = 1 << 15, /* the sizes of the two rings */
    ARRIVALS = 1 << 16,
    MAX_KEPT_BYTES = 64 << 20,
    MAX_BYTES_OF_FIRSTS = 64 << 20,
    SPIN_NS = 100000, /* no longer, since a model that has idled really is slower */
    LOCK_SPINS = 100,
};
enum { RUNNING, DONE, OVERLOADED };

/* Python fills in these two structs, and keeps alive what they point to. */
typedef struct {
    /* Notes the start and the end in `times`. Returns NULL, or an error for Python to read. */
    void *(*run)(void *context, int32_t input_set, int64_t times[2]);
    /* Returns a copy of the last inference's outputs for Python to read, and notes its size. If they are the same as
     * in the `earlier` copy, it returns that one, since fresh memory costs more than many an inference. */
    void *(*keep)(void *context, int32_t input_set, int64_t *bytes, void *earlier);
    void *const *contexts; /* one per worker of this traffic */
    const int32_t *order;
    void **firsts; /* for each input set, a copy of its first outputs or NULL; Python frees them at the end */
    int64_t order_length, priority, streams, next_id, end_id, keep_below;
} Traffic;

typedef struct {
    Traffic *traffic;
    int64_t traffic_count, workers, in_flight, duration_ns, max_backlog, max_delay_ns;
    int64_t as_futures, open_loop, keep_going;
} Plan;

typedef struct {
    int64_t id, scheduled, issued, start, end;
    void *result; /* the error or the kept outputs */
    int32_t traffic, kept;
    int16_t worker, input_set, stream, failed;
    float first_mark, second_mark; /* always 0, since only an inference that runs in Python has marks */
} Completion;

typedef struct Job {
    struct Job *next;
    int64_t id, scheduled, issued;
    int traffic;
} Job;

typedef struct {
    Job *first, *last;
} Queue;

typedef struct {
    bool busy;
    Queue waiting;
} Stream;

typedef struct {
    int64_t flying, succeeded, failed;
    Stream *streams;
} Progress;

typedef struct {
    int64_t offset;
    int32_t traffic;
    bool watched; /* a free worker is waiting for it */
} Arrival;

typedef struct {
    pthread_mutex_t mutex;
    Queue queues[PRIORITIES];
    Job *unused_jobs;
    int64_t flying, written, collected, kept_bytes, bytes_of_firsts, longest_service;
    int64_t planned, admitted; /* arrivals */
    int64_t began, present, sleeping, running;
    bool stopping, dropping, plan_is_whole, overloaded, done, paused;
    Plan plan;
    Progress *progress;
    Job *jobs;
    Queue *inboxes; /* for futures, one per worker */
    bool *lane_is_busy;
    pthread_cond_t work_waits, room_waits, collector_waits;
    Arrival arrivals[ARRIVALS];
    Completion completions[COMPLETIONS];
} Scheduler;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The mutex is held for less time than it takes to fall asleep. */
static void lock(Scheduler *s) {
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        if (!pthread_mutex_trylock(&s->mutex)) return;
        relax();
    }
    pthread_mutex_lock(&s->mutex);
}

static void unlock(Scheduler *s) { pthread_mutex_unlock(&s->mutex); }

static void wait_until(Scheduler *s, pthread_cond_t *condition, int64_t deadline) {
#ifdef __APPLE__
    int64_t left = deadline - now_ns();
    if (left <= 0) return;
    pthread_cond_timedwait_relative_np(condition, &s->mutex, &(struct timespec){left / 1000000000, left % 1000000000});
#else
    pthread_cond_timedwait(condition, &s->mutex, &(struct timespec){deadline / 1000000000, deadline % 1000000000});
#endif
}

/* Queues and admission. All of these need the mutex. */

static void push(Queue *queue, Job *job) {
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static Job *pop(Queue *queue) {
    Job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}

static Stream *stream_of(Scheduler *s, int traffic, int64_t id) {
    int64_t streams = s->plan.traffic[traffic].streams;
    return streams ? &s->progress[traffic].streams[id % streams] : NULL;
}

/* A future goes to a free lane of its traffic, and by preference to `worker`, which is awake. */
static void make_ready(Scheduler *s, Job *job, int worker) {
    if (!s->plan.as_futures) {
        push(&s->queues[s->plan.traffic[job->traffic].priority], job);
        return;
    }
    int lane = worker;
    if (lane < 0 || s->lane_is_busy[lane]) {
        for (lane = job->traffic * (s->plan.workers / s->plan.traffic_count); s->lane_is_busy[lane];) lane++;
        pthread_cond_broadcast(&s->work_waits);
    }
    s->lane_is_busy[lane] = true;
    push(&s->inboxes[lane], job);
}

static void admit(Scheduler *s, int traffic, int64_t scheduled, int64_t issued, int worker) {
    Job *job = s->unused_jobs;
    s->unused_jobs = job->next;
    *job = (Job){NULL, s->plan.traffic[traffic].next_id++, scheduled, issued, traffic};
    s->progress[traffic].flying++;
    s->flying++;
    Stream *stream = stream_of(s, traffic, job->id);
    if (stream && stream->busy) {
        push(&stream->waiting, job);
        return;
    }
    if (stream) stream->busy = true;
    make_ready(s, job, worker);
}

/* The closed loop: admits one request if there is room for it. */
static bool admit_next(Scheduler *s, int traffic, int64_t now, int worker) {
    const Traffic *t = &s->plan.traffic[traffic];
    const Stream *stream = stream_of(s, traffic, t->next_id);
    if (s->stopping || t->next_id >= t->end_id || s->progress[traffic].flying >= s->plan.in_flight) return false;
    if (stream && stream->busy) return false;
    admit(s, traffic, now, now, worker);
    return true;
}

static void stop(Scheduler *s, bool drop_queued) {
    s->stopping = true;
    s->dropping |= drop_queued;
    pthread_cond_broadcast(&s->work_waits);
}

static void give_up(Scheduler *s) {
    s->overloaded = true;
    stop(s, true);
}

/* The open loop: admits what is due. If a request came while every worker was busy, we were not late for it. */
static void admit_arrivals(Scheduler *s, int64_t now, int64_t free_since) {
    while (!s->stopping && s->admitted < s->planned) {
        Arrival *arrival = &s->arrivals[s->admitted % ARRIVALS];
        int64_t due = s->began + arrival->offset;
        if (due > now) return;
        if (s->flying >= s->plan.max_backlog) {
            give_up(s);
            return;
        }
        admit(s, arrival->traffic, due, arrival->watched || due > free_since ? now : due, -1);
        s->admitted++;
    }
}

/* `turns` counts this worker's high and medium jobs. After three from one queue, the next queue down gets one. */
static Job *take(Scheduler *s, int worker, int turns[2]) {
    if (s->plan.as_futures) return pop(&s->inboxes[worker]);
    Queue *high = &s->queues[0], *medium = &s->queues[1], *low = &s->queues[2];
    while (high->first || medium->first || low->first) {
        if (high->first && turns[0] < EXPIRE_RATE) {
            turns[0]++;
            return pop(high);
        }
        turns[0] = 0;
        if (medium->first && turns[1] < EXPIRE_RATE) {
            turns[1]++;
            return pop(medium);
        }
        turns[1] = 0;
        if (low->first) return pop(low);
    }
    return NULL;
}

/* Frees the job's place, and lets its stream or its traffic go on. */
static void retire(Scheduler *s, Job *job, int worker, int64_t now) {
    int traffic = job->traffic;
    Stream *stream = stream_of(s, traffic, job->id);
    job->next = s->unused_jobs;
    s->unused_jobs = job;
    s->progress[traffic].flying--;
    s->flying--;
    s->lane_is_busy[worker] = false;
    if (stream && stream->waiting.first) {
        make_ready(s, pop(&stream->waiting), worker);
    } else if (stream) {
        stream->busy = false;
    }
    if (s->plan.open_loop) return;
    if (now - s->began >= s->plan.duration_ns) s->stopping = true;
    while (admit_next(s, traffic, now, worker)) {}
}

/* Working. */

static bool has_a_batch(const Scheduler *s) {
    return s->written - s->collected >= COMPLETIONS / 2 || s->kept_bytes >= MAX_KEPT_BYTES / 2;
}

static void record(Scheduler *s, const Completion *completion, int64_t kept_bytes) {
    while (s->written - s->collected == COMPLETIONS || s->kept_bytes > MAX_KEPT_BYTES)
        pthread_cond_wait(&s->room_waits, &s->mutex);
    bool had_a_batch = has_a_batch(s);
    s->completions[s->written++ % COMPLETIONS] = *completion;
    s->kept_bytes += kept_bytes;
    if (!had_a_batch && has_a_batch(s)) pthread_cond_signal(&s->collector_waits);

    int64_t service = completion->end - completion->start;
    if (service > s->longest_service) s->longest_service = service;
    Progress *progress = &s->progress[completion->traffic];
    progress->succeeded += !completion->failed;
    progress->failed += completion->failed;
    if (!completion->failed) return;
    /* With keep_going, every input set gets its try before the plan counts as hopeless. */
    bool is_hopeless = !progress->succeeded && progress->failed >= s->plan.traffic[completion->traffic].order_length;
    if (!s->plan.keep_going || is_hopeless) stop(s, s->plan.open_loop);
}

/* Runs a job without the mutex, and returns when it ended. */
static int64_t run(Scheduler *s, const Job *job, int worker) {
    const Traffic *t = &s->plan.traffic[job->traffic];
    int64_t turn = t->streams ? job->id / t->streams : job->id, times[2], kept_bytes = 0;
    void *context = t->contexts[s->plan.as_futures ? worker % (s->plan.workers / s->plan.traffic_count) : worker];
    Completion completion = {.id = job->id, .scheduled = job->scheduled, .issued = job->issued, .traffic = job->traffic};
    completion.worker = worker;
    completion.input_set = t->order[turn % t->order_length];
    completion.stream = t->streams ? job->id % t->streams : -1;
    bool wants_outputs = job->id < t->keep_below;
    while (s->paused) pthread_cond_wait(&s->room_waits, &s->mutex);
    s->running++;
    void **first = &t->firsts[completion.input_set], *earlier = *first;
    unlock(s);
    completion.result = t->run(context, completion.input_set, times);
    completion.start = times[0];
    completion.end = times[1];
    completion.failed = completion.result != NULL;
    completion.kept = wants_outputs && !completion.failed;
    if (completion.kept) completion.result = t->keep(context, completion.input_set, &kept_bytes, earlier);
    lock(s);
    bool comes_again = job->id + t->order_length < t->end_id && job->id + t->order_length < t->keep_below;
    if (completion.kept && comes_again && !*first && s->bytes_of_firsts + kept_bytes <= MAX_BYTES_OF_FIRSTS) {
        *first = completion.result;
        s->bytes_of_firsts += kept_bytes;
    }
    if (!--s->running && s->paused) pthread_cond_signal(&s->collector_waits);
    record(s, &completion, kept_bytes);
    return completion.end;
}

static void sleep_until(Scheduler *s, int64_t deadline) {
    s->sleeping++;
    if (deadline) {
        wait_until(s, &s->work_waits, deadline);
    } else {
        pthread_cond_wait(&s->work_waits, &s->mutex);
    }
    s->sleeping--;
}

/* For a worker with nothing to do. Returns the arrival that it has been waiting for, or -1. */
static int64_t wait_for_work(Scheduler *s) {
    bool expects_more = s->plan.open_loop && !s->stopping && (s->admitted < s->planned || !s->plan_is_whole);
    if (!s->flying && !expects_more) {
        s->done = true;
        pthread_cond_broadcast(&s->work_waits);
        pthread_cond_signal(&s->collector_waits);
        return -1;
    }
    /* Each free worker waits for an arrival of its own, so that none has to wake another when a request comes. */
    int64_t next = s->admitted;
    while (next < s->planned && s->arrivals[next % ARRIVALS].watched) next++;
    if (!expects_more || next == s->planned) {
        sleep_until(s, 0);
        return -1;
    }
    s->arrivals[next % ARRIVALS].watched = true;
    int64_t due = s->began + s->arrivals[next % ARRIVALS].offset;
    if (now_ns() < due - SPIN_NS) sleep_until(s, due - SPIN_NS);
    if (now_ns() >= due - SPIN_NS) {
        unlock(s);
        while (now_ns() < due) relax();
        lock(s);
    }
    return next;
}

/* The plan begins when the last worker is there, so that the first inferences start together. */
static void begin_together(Scheduler *s) {
    if (++s->present == s->plan.workers) {
        s->began = now_ns();
        for (bool admitted = !s->plan.open_loop; admitted;) {
            admitted = false;
            for (int traffic = 0; traffic < s->plan.traffic_count; traffic++)
                admitted |= admit_next(s, traffic, s->began, -1);
        }
        pthread_cond_broadcast(&s->work_waits);
    }
    while (!s->began && !s->stopping) sleep_until(s, 0);
}

static bool is_too_old(const Scheduler *s, const Job *job, int64_t now) {
    int64_t waited = now - job->scheduled;
    /* Before the first completion nothing says how long is too long. */
    return s->longest_service && waited > s->plan.max_delay_ns && waited > 20 * s->longest_service;
}

void execnet_work(Scheduler *s, int worker) {
    int turns[2] = {0, 0};
    lock(s);
    begin_together(s);
    int64_t free_since = s->began, watched = -1;
    while (!s->done) {
        int64_t now = s->plan.open_loop ? now_ns() : 0;
        if (s->plan.open_loop) admit_arrivals(s, now, free_since);
        bool leaves_an_arrival = watched >= s->admitted;
        if (leaves_an_arrival) s->arrivals[watched % ARRIVALS].watched = false;
        watched = -1;
        Job *job = take(s, worker, turns);
        if (!job) {
            watched = wait_for_work(s);
            continue;
        }
        if (leaves_an_arrival) {
            pthread_cond_broadcast(&s->work_waits);
        } else if (s->sleeping && (s->queues[0].first || s->queues[1].first || s->queues[2].first)) {
            pthread_cond_signal(&s->work_waits);
        }
        if (s->plan.open_loop && !s->dropping && is_too_old(s, job, now)) give_up(s);
        if (!s->dropping) free_since = run(s, job, worker);
        retire(s, job, worker, free_since);
    }
    unlock(s);
}

/* For the thread that feeds and collects. */

void execnet_free(Scheduler *s) {
    for (int traffic = 0; s->progress && traffic < s->plan.traffic_count; traffic++) free(s->progress[traffic].streams);
    pthread_cond_destroy(&s->work_waits);
    pthread_cond_destroy(&s->room_waits);
    pthread_cond_destroy(&s->collector_waits);
    pthread_mutex_destroy(&s->mutex);
    free(s->progress);
    free(s->jobs);
    free(s->inboxes);
    free(s->lane_is_busy);
    free(s);
}

/* NULL if memory ran out. */
Scheduler *execnet_new(const Plan *plan) {
    Scheduler *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->plan = *plan;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
#ifndef __APPLE__
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
#endif
    pthread_mutex_init(&s->mutex, NULL);
    pthread_cond_init(&s->work_waits, &monotonic);
    pthread_cond_init(&s->room_waits, &monotonic);
    pthread_cond_init(&s->collector_waits, &monotonic);
    pthread_condattr_destroy(&monotonic);

    int64_t jobs = plan->open_loop ? plan->max_backlog : plan->in_flight * plan->traffic_count;
    s->progress = calloc(plan->traffic_count, sizeof *s->progress);
    s->jobs = calloc(jobs, sizeof *s->jobs);
    s->inboxes = calloc(plan->workers, sizeof *s->inboxes);
    s->lane_is_busy = calloc(plan->workers, sizeof *s->lane_is_busy);
    bool is_whole = s->progress && s->jobs && s->inboxes && s->lane_is_busy;
    for (int traffic = 0; is_whole && traffic < plan->traffic_count; traffic++) {
        s->progress[traffic].streams = calloc(plan->traffic[traffic].streams + 1, sizeof(Stream));
        is_whole = s->progress[traffic].streams != NULL;
    }
    if (!is_whole) {
        execnet_free(s);
        return NULL;
    }
    for (int64_t job = 0; job + 1 < jobs; job++) s->jobs[job].next = &s->jobs[job + 1];
    s->unused_jobs = s->jobs;
    return s;
}

/* Takes as many of these arrivals as there is room for, and returns how many. A count of 0 ends the plan's arrivals. */
int64_t execnet_feed(Scheduler *s, const int64_t *offsets, const int32_t *traffic, int64_t count) {
    lock(s);
    int64_t first = s->planned, room = ARRIVALS - (s->planned - s->admitted);
    unlock(s);
    int64_t taken = count < room ? count : room;
    for (int64_t index = 0; index < taken; index++)
        s->arrivals[(first + index) % ARRIVALS] = (Arrival){offsets[index], traffic[index], false};
    lock(s);
    s->planned += taken;
    s->plan_is_whole = !count;
    if (taken || !count) pthread_cond_broadcast(&s->work_waits);
    unlock(s);
    return taken;
}

/* Waits for a batch of completions or for the end, at most this long. Returns whether either has come. */
int execnet_wait(Scheduler *s, int64_t duration_ns) {
    lock(s);
    if (!s->done && !has_a_batch(s)) wait_until(s, &s->collector_waits, now_ns() + duration_ns);
    bool has_come = s->done || has_a_batch(s);
    unlock(s);
    return has_come;
}

/* Moves the completions so far into `batch`, which has room for a whole ring, and returns how many. */
int64_t execnet_collect(Scheduler *s, Completion *batch, int *state) {
    lock(s);
    int64_t first = s->collected, count = s->written - s->collected, kept_bytes = s->kept_bytes;
    *state = !s->done ? RUNNING : s->overloaded ? OVERLOADED : DONE;
    unlock(s);
    for (int64_t index = 0; index < count; index++) batch[index] = s->completions[(first + index) % COMPLETIONS];
    lock(s);
    s->collected += count;
    s->kept_bytes -= kept_bytes;
    pthread_cond_broadcast(&s->room_waits);
    unlock(s);
    return count;
}

/* If there is something to collect: lets no inference start, and waits at most this long for those that run. */
void execnet_pause(Scheduler *s, int64_t duration_ns) {
    int64_t deadline = now_ns() + duration_ns;
    lock(s);
    s->paused = s->written > s->collected;
    while (s->paused && s->running && now_ns() < deadline) wait_until(s, &s->collector_waits, deadline);
    unlock(s);
}

void execnet_resume(Scheduler *s) {
    lock(s);
    if (s->paused) pthread_cond_broadcast(&s->room_waits);
    s->paused = false;
    unlock(s);
}

/* Admits no more requests. Those that are queued still run, unless they are dropped. */
void execnet_stop(Scheduler *s, int drop_queued) {
    lock(s);
    stop(s, drop_queued);
    unlock(s);
}
