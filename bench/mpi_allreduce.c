// Prints the seconds that an in-place float32 allreduce takes, for each size in bytes given.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int argument = 1; argument < argc; argument++) {
    int count = atoi(argv[argument]) / (int)sizeof(float);
    int calls = 3 + (1 << 25) / count;
    float* values = calloc(count, sizeof(float));
    double began = 0;
    for (int call = -2; call < calls; call++) {  // two to warm up
      if (call == 0) {
        MPI_Barrier(MPI_COMM_WORLD);
        began = MPI_Wtime();
      }
      MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0) {
      printf("%g\n", (MPI_Wtime() - began) / calls);
    }
    free(values);
  }
  return MPI_Finalize();
}
