/* What the benchmark's program does at each system call of the benchmark's process. */
#pragma once

enum bench_mode {
	BENCH_EMPTY,
	BENCH_HELPER,
	BENCH_STACKD,
	BENCH_MODES,
};
