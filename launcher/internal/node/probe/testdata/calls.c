/* MPI jobs of two ranks that stay in one call, or in one loop, for ever: calls CASE.
 * Each rank prints "ready" as it gets there. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank;

static void ready(void) {
    printf("ready %d\n", rank);
    fflush(stdout);
}

static void receive(void) {
    int token;
    MPI_Recv(&token, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* A type that stands for the same bytes again and again: terabytes of data in a small buffer. */
static MPI_Datatype endless(int bytes, int stride) {
    MPI_Datatype block, type;
    MPI_Type_vector(bytes, 1, stride, MPI_BYTE, &block);
    MPI_Type_create_hvector(1 << 24, 1, 0, block, &type);
    MPI_Type_commit(&type);
    return type;
}

enum { BLOCK = 1 << 16 };

static void transfer(void) {
    char *data = calloc(BLOCK, 2);
    if (rank == 0) MPI_Send(data, 1, endless(BLOCK, 2), 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(data, 1, endless(BLOCK, 2), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void local_copy(void) {
    if (rank == 0) MPI_Allgather(calloc(BLOCK, 2), 1, endless(BLOCK, 2), calloc(BLOCK, 3), 1, endless(BLOCK, 3), MPI_COMM_SELF);
}

static void sleeping_sum(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    for (;;) pause();
}

static void sleeping_operation(void) {
    int one = 1, sum;
    MPI_Op operation;
    MPI_Op_create(sleeping_sum, 1, &operation);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, operation, MPI_COMM_WORLD);
}

static int receive_on_delete(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    receive();
    return puts("received");
}

static void callback_cycle(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, receive_on_delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Finalize();
}

static void server(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &client);
}

static void *receiver(void *unused) {
    receive();
    return unused;
}

static void *sleeper(void *unused) {
    for (;;) sleep(600);
    return unused;
}

static void thread_waits_outside(void) {
    pthread_t one, other;
    pthread_create(&one, NULL, receiver, NULL);
    pthread_create(&other, NULL, sleeper, NULL);
    pthread_join(one, NULL);
}

/* Rank 0 has a second thread while both ranks receive. */
static void receive_beside(void *(*work)(void *)) {
    pthread_t thread;
    if (rank == 0) pthread_create(&thread, NULL, work, NULL);
    receive();
}

static void *run_child(void *unused) { return system("sleep 600") ? NULL : unused; }

static void *monitor(void *unused) {
    while (system("sleep 0.05") == 0) usleep(300000);
    return unused;
}

static void *read_own_pipe(void *unused) {
    int ends[2];
    return pipe(ends) == 0 && read(ends[0], &(char){0}, 1) == 1 ? NULL : unused;
}

static void worker_awaits_child(void) { receive_beside(run_child); }
static void worker_sleeps(void) { receive_beside(sleeper); }
static void worker_monitors(void) { receive_beside(monitor); }
static void worker_awaits_rank(void) { receive_beside(read_own_pipe); }

static void on_timer(union sigval unused) { (void)unused; }

static void timer_is_set(void) {
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 600}, NULL);
    receive();
}

static void prints_and_sleeps(void) {
    while (rank == 0 && access("never", F_OK) != 0) {
        puts("waiting");
        fflush(stdout);
        usleep(20000);
    }
}

static void remote_lock(void) {
    int *lock, taken = 1, free = 0, was = 1;
    MPI_Win window;
    MPI_Win_allocate(sizeof *lock, sizeof *lock, MPI_INFO_NULL, MPI_COMM_WORLD, &lock, &window);
    *lock = taken;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    while (rank == 0 && was != free) {
        MPI_Compare_and_swap(&taken, &free, &was, MPI_INT, 1, 0, window);
        MPI_Win_flush(1, window);
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"cycle", receive},
    {"transfer", transfer},
    {"local-copy", local_copy},
    {"sleeping-operation", sleeping_operation},
    {"callback-cycle", callback_cycle},
    {"server", server},
    {"thread-waits-outside", thread_waits_outside},
    {"worker-awaits-child", worker_awaits_child},
    {"worker-sleeps", worker_sleeps},
    {"worker-is-timer", timer_is_set},
    {"worker-monitors", worker_monitors},
    {"worker-awaits-rank", worker_awaits_rank},
    {"prints-and-sleeps", prints_and_sleeps},
    {"remote-lock", remote_lock},
};

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, strncmp(argv[1], "worker", 6) ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    ready();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) cases[i].run();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
