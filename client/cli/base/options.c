#include "client/cli/base/options.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stddef.h>
#include <sys/stat.h>

#include "client/cli/base/message.h"

#define MAX_OPTIONS 48
#define FIRST_CODE 256 /* getopt's code for a long option is this plus its index */
#define CODE_WORD 1

static const char *option_debug_dir(const char *text, void *field)
{
	struct debug_dirs *dirs = field;
	CLEANUP(freep) char *path = realpath(text, NULL);
	struct stat status;

	if (!path || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return "a folder that exists";
	if (dirs->count == MAX_DEBUG_DIRS)
		return "at most 16 folders";
	dirs->paths[dirs->count++] = TAKE_PTR(path);
	return NULL;
}

const struct option_spec common_option_specs[] = {
	{"socket", 0, "PATH", "the daemon's socket (default: $STACKD_SOCKET, or the system's)",
	 option_string, offsetof(struct common_options, socket)},
	{"debug-dir", 0, "DIR", "start a private daemon that also looks for debug files here",
	 option_debug_dir, offsetof(struct common_options, debug_dirs)},
	{"verbose", 'v', NULL, "show libbpf's messages", option_flag,
	 offsetof(struct common_options, verbose)},
	{0},
};

static const struct option_spec help_spec = {.name = "help", .letter = 'h', .help = "show this"};

/* All groups in one list, and the same in getopt's terms. */
struct table {
	size_t count;
	const struct option_spec *specs[MAX_OPTIONS];
	void *fields[MAX_OPTIONS];
	struct option names[MAX_OPTIONS + 1];
	char letters[2 * MAX_OPTIONS + 3];
};

static void table_add(struct table *table, const struct option_spec *spec, void *field)
{
	size_t index = table->count++;
	char *letter = strchr(table->letters, '\0');

	assert(index < MAX_OPTIONS);
	table->specs[index] = spec;
	table->fields[index] = field;
	table->names[index] = (struct option){
		.name = spec->name,
		.has_arg = spec->argument ? required_argument : no_argument,
		.val = FIRST_CODE + (int)index,
	};
	letter[0] = spec->letter;
	if (spec->letter && spec->argument)
		letter[1] = ':';
}

static int table_find(const struct table *table, int code)
{
	for (size_t i = 0; code && i < table->count; i++)
		if (code == table->names[i].val || code == table->specs[i]->letter)
			return (int)i;
	return -1;
}

static void print_help(const struct usage *usage, const struct table *table)
{
	printf("%s\nOptions:\n", usage->text);
	for (size_t i = 0; i < table->count; i++) {
		const struct option_spec *spec = table->specs[i];
		char name[64];

		snprintf(name, sizeof(name), "--%s %s", spec->name, spec->argument ?: "");
		if (spec->letter)
			printf("  -%c, %-19s %s\n", spec->letter, name, spec->help);
		else
			printf("      %-19s %s\n", name, spec->help);
	}
}

static void apply_option(const struct usage *usage, const struct table *table, int code,
			 const char *as_typed)
{
	int index = table_find(table, code);
	const struct option_spec *spec;
	const char *expected;

	if (code == ':')
		exit(fail(EXIT_USAGE, "%s needs a value; see stackctl %s --help", as_typed,
			  usage->command));
	if (index < 0)
		exit(fail(EXIT_USAGE, "unknown option '%s'; see stackctl %s --help", as_typed,
			  usage->command));
	spec = table->specs[index];
	if (spec == &help_spec) {
		print_help(usage, table);
		exit(finish_stdout(EXIT_SUCCESS));
	}
	expected = spec->parse(spec->argument ? optarg : NULL, table->fields[index]);
	if (expected)
		exit(fail(EXIT_USAGE, "--%s takes %s, not '%s'", spec->name, expected, optarg));
}

static void refuse_word(const struct usage *usage, const char *word)
{
	exit(fail(EXIT_USAGE, "unexpected argument '%s'; %ssee stackctl %s --help", word,
		  usage->takes_command ? "a command to run goes after '--'; " : "",
		  usage->command));
}

struct operands options_parse(const struct usage *usage, int argc, char **argv)
{
	/* "-" keeps the arguments in order, and ":" leaves the messages to us. */
	struct table table = {.letters = "-:"};
	struct operands operands = {0};
	int code;

	for (const struct option_group *group = usage->groups; group->specs; group++)
		for (const struct option_spec *spec = group->specs; spec->name; spec++)
			table_add(&table, spec, (char *)group->values + spec->field);
	table_add(&table, &help_spec, NULL);
	for (int at = 1; (code = getopt_long(argc, argv, table.letters, table.names, NULL)) >= 0;
	     at = optind) {
		if (code != CODE_WORD)
			apply_option(usage, &table, code, argv[at]);
		else if (operands.word || !usage->takes_word)
			refuse_word(usage, optarg);
		else
			operands.word = optarg;
	}
	if (optind < argc && !usage->takes_command)
		refuse_word(usage, argv[optind]);
	operands.command = optind < argc ? argv + optind : NULL;
	return operands;
}

bool parse_number(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, after_prefix(text, "0x") ? 16 : 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

const char *option_flag(const char *text, void *field)
{
	(void)text;
	*(bool *)field = true;
	return NULL;
}

const char *option_string(const char *text, void *field)
{
	*(const char **)field = text;
	return *text ? NULL : "a name";
}

const char *option_count(const char *text, void *field)
{
	uint64_t number;

	if (!parse_number(text, &number) || number < 1 || number > INT32_MAX)
		return "a whole number from 1 to 2147483647";
	*(uint32_t *)field = number;
	return NULL;
}

const char *option_duration(const char *text, void *field)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = {{"", 1e9}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
	char *suffix;
	double amount = strtod(text, &suffix);

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double ns = amount * units[i].ns;

		if (streq(suffix, units[i].suffix) && ns >= 1 && ns < (double)INT64_MAX) {
			*(uint64_t *)field = (uint64_t)ns;
			return NULL;
		}
	}
	return "a positive time such as 10, 1.5s, 200ms, 5m or 2h";
}
