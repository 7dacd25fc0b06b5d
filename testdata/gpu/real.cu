// A job for a real GPU with no framework: CUDA's runtime linked in, and NCCL called directly.
// The argument says what the last rank does before an all-reduce: "long-kernel", "absent" or "other-call".
#include <cuda_runtime.h>
#include <nccl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define MUST(call)                                       \
  if (int status = (call)) {                             \
    fprintf(stderr, "%s returned %d\n", #call, status);  \
    exit(1);                                             \
  }

__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

// The first rank hands the others NCCL's id through a file.
static ncclUniqueId share_id(int rank) {
  ncclUniqueId id;
  FILE *file;
  if (rank == 0) {
    MUST(ncclGetUniqueId(&id));
    file = fopen("id.part", "w");
    MUST(fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) || rename("id.part", "id"));
    return id;
  }
  while (!(file = fopen("id", "r"))) usleep(10000);
  MUST(fread(&id, sizeof id, 1, file) != 1 || fclose(file));
  return id;
}

int main(int, char **argv) {
  int rank = atoi(getenv("RANK")), size = atoi(getenv("WORLD_SIZE")), gpus;
  std::string what = rank == size - 1 ? argv[1] : "";
  MUST(cudaGetDeviceCount(&gpus));
  MUST(cudaSetDevice(rank % gpus));
  if (size > gpus) {
    // NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
    setenv("NCCL_HOSTID", getenv("RANK"), 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  }
  ncclComm_t world;
  float *values;
  MUST(cudaMalloc(&values, 1024 * sizeof *values));
  MUST(ncclCommInitRank(&world, size, share_id(rank), rank));
  MUST(ncclAllReduce(values, values, 1024, ncclFloat, ncclSum, world, 0));
  MUST(cudaDeviceSynchronize());
  puts("started");
  fflush(stdout);

  if (what == "long-kernel") spin<<<1, 1>>>(25 * 2500000000LL);
  if (what == "absent") {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
  }
  if (what == "other-call") {
    MUST(ncclBroadcast(values, values, 1024, ncclFloat, 0, world, 0));
  } else {
    MUST(ncclAllReduce(values, values, 1024, ncclFloat, ncclSum, world, 0));
  }
  MUST(cudaDeviceSynchronize());
  MUST(ncclCommDestroy(world));
  puts("finished");
}
