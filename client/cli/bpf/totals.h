/* What totals.bpf.h and record/totals.c share. */
#pragma once

#include <linux/types.h>

#define TOTAL_VALUES 4

/* Of each side. stackctl drains a side once it is a quarter full. */
#define MAX_TOTALS (1 << 18)

/* In place of a serial: the time of a thread whose stack was not taken. */
#define SERIAL_NO_FRAMES (~0ULL)

#define KEY_THREAD 1
#define KEY_TIME 2

struct total_key {
	__u64 serial; /* of the stack's id; 0 where the call failed, so that the sums stay true */
	__u32 pid;
	char comm[16];
	__u32 tid;     /* 0 without KEY_THREAD */
	__u64 time_ns; /* 0 without KEY_TIME, which makes a total of each sample */
};

/* Each command says what its values mean. */
struct total {
	__u64 samples;
	__s64 values[TOTAL_VALUES];
};

/* See record/brake.h. Each id or event past its limit adds a step to the delay. */
struct brake_settings {
	__u64 until_ns;
	__u64 serial_limit, event_limit;
	__u32 serial_step_ns, max_delay_ns;
};

/* The only value of the `totals_state` map. */
struct totals_state {
	__u64 side;	 /* which of the two maps of totals is in use */
	__u64 key_parts; /* KEY_THREAD and KEY_TIME */
	__u64 keys[2];
	__u64 newest_serial;
	__u64 samples; /* in any total */
	__u64 events;  /* that stackd_emit() has taken */
	struct total without_room;
	struct brake_settings brake;
};

/*
 * Ids come round again after 2^31, and a wait or a live block can last that long. So they are
 * counted on in 64 bits. An id that is still given out is much less than a round from the newest.
 */
static inline __u64 serial_of_id(__u32 id, __u64 newest_serial)
{
	return newest_serial + ((__s64)((id - newest_serial) << 33) >> 33);
}
