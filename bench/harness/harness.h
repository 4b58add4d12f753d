/* The harness sweeps over collectives, types, operators, roots and sizes, as nccl-tests does. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

/* Gives the program's exit status. The collective is named as in LCCL_ALGO. */
int harness_main(int argc, char **argv, const char *collective);

#endif
