/* Stands for generated code that is not a runtime's own, but another library's. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ROUTINE_SIZE 64

typedef void routine_t(void (*callee)(long), long number);

static void frameless_routine(void (*callee)(long), long number)
{
	callee(number);
	__asm__ volatile("" ::: "memory");
}

static void framed_routine(void (*callee)(long), long number)
{
	callee(number);
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}

/* Copies one of the two to a new mapping. */
static routine_t *generate_routine(bool framed)
{
	char *code = mmap(NULL, ROUTINE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		abort();
	memcpy(code, framed ? framed_routine : frameless_routine, ROUTINE_SIZE);
	__builtin___clear_cache(code, code + ROUTINE_SIZE);
	return (routine_t *)code;
}
