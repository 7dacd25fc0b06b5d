/* A job whose rank 0 is hard to know for a rank: disguised title|private|headless|supervised|plain work|hang
 * With "work", that rank computes until there is a file named enough, while the others wait for it. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

/* As setproctitle does: the variables move to the heap, and their first place is cleared for the title. */
static void make_room_for_title(void) {
    for (char **entry = environ; *entry != NULL; entry++) {
        char *first = *entry;
        *entry = strdup(first);
        memset(first, 0, strlen(first));
    }
}

static void *work_and_end(void *is_first) {
    volatile double sum = 0;
    while (is_first && access("enough", F_OK) != 0)
        for (int i = 0; i < 10000000; i++) sum += i;
    MPI_Barrier(MPI_COMM_WORLD);
    exit(MPI_Finalize());
}

int main(int argc, char **argv) {
    int rank, size, token, status;
    const char *number = getenv("PMIX_RANK");
    if (argc != 3 || number == NULL) return 2;
    if (atoi(number) == 0 && strcmp(argv[1], "title") == 0) make_room_for_title();
    if (atoi(number) == 0 && strcmp(argv[1], "supervised") == 0 && fork() > 0) return wait(&status) < 0 || status != 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0 && strcmp(argv[1], "private") == 0) prctl(PR_SET_DUMPABLE, 0);
    puts("up");
    fflush(stdout);
    if (strcmp(argv[2], "hang") == 0) MPI_Recv(&token, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0 && strcmp(argv[1], "headless") == 0) {
        pthread_create(&(pthread_t){0}, NULL, work_and_end, argv);
        pthread_exit(NULL);
    }
    work_and_end(rank == 0 ? argv : NULL);
}
