/* `stackctl doctor`: what this kernel and these privileges allow, found by trying. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#include "client/cli/base/escape.h"
#include "client/cli/base/message.h"
#include "client/cli/base/options.h"
#include "client/cli/commands/commands.h"
#include "client/cli/doctor/trial.h"
#include "diagnosis/machine.h"

static const char help[] =
	"Usage: stackctl doctor [OPTION...]\n"
	"\n"
	"Checks the kernel's features and BTF, the privileges and the daemon. Then it loads a "
	"small\n"
	"program of each kind, attaches it to itself, and takes a stack with it.\n";

static const char *const result_names[] = {
	[TRIAL_FAILS] = "fails",
	[TRIAL_ATTACHES] = "attaches",
	[TRIAL_WORKS] = "works",
};

struct doctor {
	struct common_options common;
	bool json;
	struct connection connection;
	int messages; /* the standard error of a private daemon */
	char refusal[2048];
};

static const struct option_spec option_specs[] = {
	{"json", 0, NULL, "write one JSON object", option_flag, offsetof(struct doctor, json)},
	{0},
};

/* Returns whether there is no problem. `detail` is what to say then. */
static bool write_check(const struct doctor *doctor, const char *name, const char *problem,
			const char *detail)
{
	if (doctor->json) {
		printf(",\"%s\":{\"ok\":%s,\"detail\":", name, problem ? "false" : "true");
		escape_json(stdout, problem ?: detail);
		putchar('}');
	} else {
		printf("%-21s %-9s ", name, problem ? "fails" : "ok");
		escape_text(stdout, problem ?: detail, "");
		putchar('\n');
	}
	return !problem;
}

static void write_trial(const struct doctor *doctor, const char *name, const struct trial *trial)
{
	if (doctor->json) {
		printf("\"%s\":{\"result\":\"%s\",\"route\":", name, result_names[trial->result]);
		escape_json(stdout, trial->route);
		fputs(",\"reason\":", stdout);
		escape_json(stdout, *trial->reason ? trial->reason : NULL);
		putchar('}');
	} else {
		printf("%-21s %-9s ", name, result_names[trial->result]);
		escape_text(stdout, trial->route ?: trial->reason, "");
		putchar('\n');
		fflush(stdout);
	}
}

static const char *read_refusal(struct doctor *doctor)
{
	char *text = doctor->refusal, *line;
	ssize_t size = pread(doctor->messages, text, sizeof(doctor->refusal) - 1, 0);

	if (size <= 0)
		return "none is running, and a private one could not be started";
	text[size - (text[size - 1] == '\n')] = '\0';
	line = strrchr(text, '\n');
	return line ? line + 1 : text;
}

/* What is said about a private daemon that fails belongs in the report, in the same words. */
static const char *find_daemon(struct doctor *doctor)
{
	CLEANUP(closep) int own = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	int r;

	doctor->messages = own < 0 ? -1 : memfd_create("messages", MFD_CLOEXEC);
	dup2(doctor->messages, STDERR_FILENO);
	r = connection_find_daemon(&doctor->connection, &doctor->common);
	dup2(own, STDERR_FILENO);
	return r < 0 ? read_refusal(doctor) : NULL;
}

static void pass_messages_on(const struct doctor *doctor)
{
	char text[BUFSIZ];
	ssize_t size;

	for (off_t at = 0; (size = pread(doctor->messages, text, sizeof(text), at)) > 0; at += size)
		fwrite(text, 1, size, stderr);
}

static const char *daemon_problem(struct doctor *doctor, bool can_start)
{
	struct connection *connection = &doctor->connection;
	const char *problem = can_start ? find_daemon(doctor) : NULL;

	if (problem)
		return problem;
	if (!can_start)
		connection->socket = doctor->common.socket;
	if (connection_open(connection, (struct stackd_opts){0}) < 0)
		return stackd_last_error();
	connection_end_session(connection);
	return NULL;
}

/* Returns whether any kind works. */
static bool try_kinds(struct doctor *doctor, bool can_load, bool has_daemon)
{
	bool any_works = false;

	fputs(doctor->json ? ",\"kinds\":{"
			   : "\nKIND                  RESULT    ROUTE, OR WHY NOT\n",
	      stdout);
	for (size_t i = 0; i < kind_count; i++) {
		struct trial trial = {
			.reason = "needs the kernel's features, the privileges and BTF"};

		if (can_load)
			trial_run(&trial, &kinds[i], has_daemon ? &doctor->connection : NULL);
		fputs(doctor->json && i ? "," : "", stdout);
		write_trial(doctor, kinds[i].name, &trial);
		any_works |= trial.result == TRIAL_WORKS;
	}
	fputs(doctor->json ? "}}\n" : "", stdout);
	return any_works;
}

static bool examine(struct doctor *doctor)
{
	const char *privileges = privileges_problem();
	const char *kernel = privileges ? "its features can't be tried without the privileges"
					: kernel_problem();
	bool can_load = !kernel && !btf_problem();
	const char *problem = daemon_problem(doctor, !privileges);
	const char *daemon = doctor->connection.private_daemon.keeper
				     ? "none is running, but a private one starts"
				     : doctor->connection.socket ?: "running";
	struct utsname system;
	bool has_daemon;

	uname(&system);
	fputs(doctor->json ? "{\"version\":\"" STACKD_VERSION "\"" : "", stdout);
	write_check(doctor, "kernel", kernel, system.release);
	write_check(doctor, "privileges", privileges, "enough to load BPF programs");
	write_check(doctor, "btf", btf_problem(), "present");
	has_daemon = write_check(doctor, "daemon", problem, daemon);
	return try_kinds(doctor, can_load, has_daemon);
}

int doctor_main(int argc, char **argv)
{
	struct doctor doctor = {.messages = -1};
	const struct option_group groups[] = {
		{option_specs, &doctor},
		{common_option_specs, &doctor.common},
		{0},
	};
	bool usable;

	options_parse(&(struct usage){"doctor", help, .groups = groups}, argc, argv);
	message_set_verbose(doctor.common.verbose);
	usable = examine(&doctor);
	connection_close(&doctor.connection);
	if (!*doctor.refusal)
		pass_messages_on(&doctor);
	closep(&doctor.messages);
	return finish_stdout(usable ? EXIT_SUCCESS : EXIT_FAILURE);
}
