#include "client/cli/doctor/trial.h"

#include <stdarg.h>

#include "client/cli/base/util.h"
#include "client/cli/record/selection.h"
#include "diagnosis/limit.h"
#include "diagnosis/load_failure.h"
#include "stackctl_doctor.skel.h"

#define MAX_TRIGGER_CPU_TIME CLOCKS_PER_SEC
#define LOOKUP_MS 60000

static const struct target no_target;

struct attempt {
	struct trial *trial;
	struct stackctl_doctor_bpf *bpf;
	struct selection selection;
	struct attachment attachment;
};

static void attempt_free(struct attempt *attempt)
{
	bpf_link__destroy(attempt->attachment.link);
	closep(&attempt->attachment.fd);
	selection_close(&attempt->selection);
	stackctl_doctor_bpf__destroy(attempt->bpf);
}

PRINTF(2) static int give_up(struct attempt *attempt, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(attempt->trial->reason, sizeof(attempt->trial->reason), format, arguments);
	va_end(arguments);
	return -1;
}

static int kernel_refuses(struct attempt *attempt, const char *step, int error, const char *cause)
{
	if (is_limit(error))
		return give_up(attempt, "can't %s it: %s", step, error_text(error));
	/* strerror() would say "No such process", which misleads. */
	if (error == -ESRCH)
		cause = "the kernel lacks the hook";
	if (error == -EPERM)
		return give_up(attempt,
			       "not permitted to %s it; run as root, and if you are, "
			       "lockdown or a security policy forbids this kind",
			       step);
	return give_up(attempt, "can't %s (%s); it needs %s", step, cause,
		       attempt->attachment.kind->needs);
}

static int load_fails(struct attempt *attempt, int error)
{
	const char *cause = load_failure_of_kind(error);

	if (cause)
		return kernel_refuses(attempt, "load", error, cause);
	return give_up(attempt, "can't load it: %s", load_failure_text(error));
}

static int load_and_attach(struct attempt *attempt)
{
	const struct kind *kind = attempt->attachment.kind;
	int r;

	if (!kind_is_known(kind))
		return give_up(attempt, "the kernel is older than this kind of program");
	load_failure_reset();
	attempt->bpf = stackctl_doctor_bpf__open();
	if (!attempt->bpf)
		return give_up(attempt, "can't open the BPF object: %m");
	attempt->attachment.program =
		bpf_object__find_program_by_name(attempt->bpf->obj, kind->program);
	r = kind_prepare(kind, attempt->attachment.program);
	if (r < 0)
		return load_fails(attempt, r);
	selection_prepare(attempt->bpf->obj, &no_target);
	if (stackd_prepare(attempt->bpf->obj) < 0)
		return give_up(attempt, "%s", stackd_last_error());
	r = stackctl_doctor_bpf__load(attempt->bpf)
		    ?: selection_open(&attempt->selection, attempt->bpf->obj, &no_target);
	if (r < 0)
		return load_fails(attempt, r);
	r = kind->attach(&attempt->attachment);
	return r < 0 ? kernel_refuses(attempt, "attach", r, strerror(-r)) : 0;
}

/* Sampling needs CPU time to pass; every other kind runs on the first trigger. */
static long trigger(struct attempt *attempt)
{
	volatile long *result = &attempt->bpf->bss->result;
	clock_t start = clock();

	selection_set(&attempt->selection, SELECT_PID, getpid());
	do
		kind_trigger();
	while (*result <= 0 && clock() - start < MAX_TRIGGER_CPU_TIME);
	selection_set(&attempt->selection, SELECT_NONE, 0);
	return *result;
}

static int get_stack(struct attempt *attempt, struct stackd *session)
{
	const struct stackd_stack *stack;
	enum stackd_end end;
	long id;

	if (!session || stackd_bind(session, attempt->bpf->obj) < 0)
		return give_up(attempt, "%s", stackd_last_error());
	id = trigger(attempt);
	if (id == 0)
		return give_up(attempt, "attaches but never runs; it needs %s",
			       attempt->attachment.kind->needs);
	if (id < 0)
		return give_up(attempt, "stackd_get_stackid() fails: %s", strerror((int)-id));
	stack = stackd_lookup(session, id, LOOKUP_MS);
	if (!stack)
		return give_up(attempt, "%s", stackd_last_error());
	end = stack->end;
	stackd_stack_put(stack);
	/* The daemon's rules may well exclude stackctl, and that says nothing about the kind. */
	if (end != STACKD_END_COMPLETE && end != STACKD_END_EXCLUDED)
		return give_up(attempt, "stackctl's own stack ends with %s", stackd_end_name(end));
	return 0;
}

/* stackd_prepare() chooses the extension by making the map something other than a program array. */
static const char *route_of(const struct attempt *attempt)
{
	bool by_extension =
		bpf_program__autoload(attempt->bpf->progs.on_sleepable) &&
		bpf_map__type(attempt->bpf->maps.sleepable_stacks) != BPF_MAP_TYPE_PROG_ARRAY;

	return by_extension ? "extension" : "tail_call";
}

void trial_run(struct trial *trial, const struct kind *kind, struct connection *connection)
{
	CLEANUP(attempt_free)
	struct attempt attempt = {.trial = trial, .attachment = {kind, .fd = -1}};
	int r;

	*trial = (struct trial){.result = TRIAL_FAILS};
	r = load_and_attach(&attempt);
	/* A session for each kind, because the daemon limits the entries of a session. */
	if (r == 0 && connection) {
		connection_open(connection, (struct stackd_opts){0});
		r = get_stack(&attempt, connection->session);
		connection_end_session(connection);
	}
	if (r < 0)
		return;
	trial->result = connection ? TRIAL_WORKS : TRIAL_ATTACHES;
	trial->route = route_of(&attempt);
}
