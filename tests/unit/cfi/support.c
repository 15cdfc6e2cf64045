#include "tests/unit/cfi/support.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

static uint64_t random_state;

struct tables tables_compile(int fd)
{
	struct buffer compact = {0}, full = {0};
	struct cfi_stats stats;

	assert_int_equal(cfi_compile_table(fd, &compact, &stats), 0);
	assert_int_equal(cfi_compile_full(fd, &full), 0);
	return (struct tables){{compact.data, compact.size}, {full.data, full.size}, stats};
}

int open_file(const char *path)
{
	const char *root = strncmp(path, "/usr/", strlen("/usr/")) == 0 ? getenv("CFI_ROOT") : NULL;
	char whole[PATH_MAX];
	int fd;

	(void)snprintf(whole, sizeof(whole), "%s%s", root ? root : "", path);
	fd = open(whole, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		fail_msg("%s: %s", whole, strerror(errno));
	return fd;
}

struct tables tables_compile_path(const char *path)
{
	CLEANUP(closep) int fd = open_file(path);

	return tables_compile(fd);
}

void tables_release(struct tables *tables)
{
	free((void *)tables->compact.data);
	free((void *)tables->full.data);
}

uint64_t rule_bits(struct unwind_rule rule)
{
	uint64_t bits;

	memcpy(&bits, &rule, sizeof(bits));
	return bits;
}

uint64_t word_at(uint64_t address)
{
	uint64_t word = (address + 1) * 0x9e3779b97f4a7c15;

	word = (word ^ word >> 32) * 0xd6e8feb86659fd93;
	return word ^ word >> 29;
}

void random_seed(uint64_t seed)
{
	random_state = seed << 32;
}

uint64_t random_word(void)
{
	return word_at(random_state++);
}

uint64_t random_below(uint64_t limit)
{
	return random_word() % limit;
}

struct cfi_regs made_up_regs(uint64_t pc)
{
	struct cfi_regs regs = {.known = (1ULL << ARCH_REG_COUNT) - 1};

	for (uint64_t reg = 0; reg < ARCH_REG_COUNT; reg++)
		regs.value[reg] = (reg + 1) << 40;
	regs.value[ARCH_REG_PC] = pc;
	return regs;
}

static bool read_made_up(void *ctx __attribute__((unused)), uint64_t address, uint64_t *out)
{
	*out = word_at(address);
	return true;
}

const struct cfi_memory made_up_memory = {.read = read_made_up};
