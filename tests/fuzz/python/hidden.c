/* The least that passes for CPython 3.9 without symbols. */
#pragma GCC visibility push(hidden)

char runtime[1024];

long is_finalizing(void)
{
	return runtime[16];
}

struct type {
	long count, type, size;
	const char *name;
	long basic_size, item_size;
} types[] = {{1, 0, 0, "type", 880, 40}, {1, 0, 0, "code", 176, 0}};

struct {
	const char *name;
	long (*function)(void);
	long flags, doc;
	char other_data[128 << 10];
} method = {"is_finalizing", is_finalizing, 4, 0, ""};

int version(int (*print)(const char *pattern, const char *text))
{
	return print("%.80s (%.80s) %.80s", "3.9.2rc1");
}

int eval(int (*complain)(const char *text))
{
	__asm__ volatile(".rept 4096; nop; .endr");
	return complain("unknown opcode");
}
