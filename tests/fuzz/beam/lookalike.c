/* The least that passes for BEAM: functions that read what the real ones do. */
#include <pthread.h>
#include <stdio.h>

#define OWN __attribute__((noinline, weak, visibility("hidden")))

const char banner[] = "Erlang/OTP 27%s [erts-15] [source] [64-bit] " FLAVOUR;
OWN short ***atom_pages;
OWN pthread_key_t scheduler_key;
OWN unsigned code_index;
OWN long ranges[3][4];

int enif_get_atom_length(unsigned long atom)
{
	return atom_pages[atom >> 16][atom >> 6 & 1023][13];
}

int enif_thread_type(void)
{
	return ((int *)pthread_getspecific(scheduler_key))[44];
}

OWN void look_up(long *result)
{
	long *table = ranges[code_index], *header = (long *)table[table[1] & 1];

	result[1] = 5;
	result[2] = (long)&header[17];
	result[4] = header[9];
}

OWN void process_main(void)
{
}

OWN void dirty_process_main(long *process)
{
	process[58] = process[31] - 24;
	process[10] = 0;
}

void normal_thread(long number)
{
	process_main();
	printf("Scheduler thread number %beu terminated\n", number);
}

void cpu_thread(long *process)
{
	dirty_process_main(process);
	printf("Dirty CPU scheduler thread number %beu terminated\n", *process);
}

void io_thread(long *process)
{
	dirty_process_main(process);
	printf("Dirty I/O scheduler thread number %beu terminated\n", *process);
}
