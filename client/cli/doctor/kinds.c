#include "client/cli/doctor/kinds.h"

#include <sys/auxv.h>
#include <sys/sdt.h>
#include <sys/syscall.h>

#include "client/cli/files/elf_file.h"
#include "client/cli/probe/kernel_events.h"

#define SELF "/proc/self/exe"
#define KERNEL_FUNCTION "find_task_by_vpid"

/* Newer than the oldest libbpf and kernel headers that we build with. */
#define ATTACH_UPROBE_MULTI 48
#define UPROBE_MULTI_RETURN 1

/* The part of union bpf_attr that makes such a link. */
struct uprobe_multi_link {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, flags, pid, padding;
};

__attribute__((noinline)) void kind_trigger(void)
{
	DTRACE_PROBE(stackctl, doctor);
	syscall(SYS_getpgid, getpid());
}

static int find_trigger(uint64_t *offset)
{
	CLEANUP(elf_file_close) struct elf_file file = {0};
	int r = elf_file_open(&file, -1, SELF);
	GElf_Ehdr header;
	uint64_t bias;

	if (r < 0)
		return r;
	gelf_getehdr(file.elf, &header);
	bias = getauxval(AT_ENTRY) - header.e_entry;
	return elf_file_offset(&file, (uintptr_t)kind_trigger - bias, PF_X, offset) ? 0 : -ENOEXEC;
}

static int keep(struct attachment *attachment, struct bpf_link *link)
{
	attachment->link = link;
	return link ? 0 : -errno;
}

static int attach_by_section(const struct kind *kind, const struct bpf_program *program,
			     struct attachment *attachment)
{
	(void)kind;
	return keep(attachment, bpf_program__attach(program));
}

static int attach_sampling(const struct kind *kind, const struct bpf_program *program,
			   struct attachment *attachment)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_MS,
	};

	(void)kind;
	return keep(attachment, perf_event_attach(program, &event, 0, -1));
}

static int attach_kprobe(const struct kind *kind, const struct bpf_program *program,
			 struct attachment *attachment)
{
	const char *function = KERNEL_FUNCTION;
	LIBBPF_OPTS(bpf_kprobe_multi_opts, multi, .syms = &function, .cnt = 1,
		    .retprobe = kind->on_return);

	if (kind->attach_type)
		return keep(attachment,
			    bpf_program__attach_kprobe_multi_opts(program, NULL, &multi));
	/* Else libbpf would try to define the probe in tracefs. */
	if (kprobes_problem())
		return -EOPNOTSUPP;
	return keep(attachment,
		    bpf_program__attach_kprobe(program, kind->on_return, KERNEL_FUNCTION));
}

static int attach_uprobe(const struct kind *kind, const struct bpf_program *program,
			 struct attachment *attachment)
{
	uint64_t offset = 0;
	int r = find_trigger(&offset);
	struct uprobe_multi_link multi = {
		.program_fd = bpf_program__fd(program),
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)SELF,
		.offsets = (uintptr_t)&offset,
		.count = 1,
		.flags = kind->on_return ? UPROBE_MULTI_RETURN : 0,
		.pid = getpid(),
	};

	if (r < 0)
		return r;
	if (!kind->attach_type)
		return keep(attachment, bpf_program__attach_uprobe(program, kind->on_return,
								   getpid(), SELF, offset));
	attachment->fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &multi, sizeof(multi));
	return attachment->fd < 0 ? -errno : 0;
}

static int attach_usdt(const struct kind *kind, const struct bpf_program *program,
		       struct attachment *attachment)
{
	(void)kind;
	return keep(attachment,
		    bpf_program__attach_usdt(program, getpid(), SELF, "stackctl", "doctor", NULL));
}

static int attach_tracepoint(const struct kind *kind, const struct bpf_program *program,
			     struct attachment *attachment)
{
	CLEANUP(closep) int tracefs = tracefs_open();
	uint64_t id;
	int r = tracefs < 0 ? tracefs : tracepoint_find(tracefs, "raw_syscalls", "sys_enter", &id);

	(void)kind;
	return r < 0 ? r : keep(attachment, tracepoint_attach(program, id));
}

void attachment_close(struct attachment *attachment)
{
	bpf_link__destroy(attachment->link);
	closep(&attachment->fd);
}

#define KPROBES "CONFIG_KPROBE_EVENTS"
#define UPROBES "CONFIG_UPROBE_EVENTS, and on newer kernels CAP_SYS_ADMIN"
#define UPROBE_MULTI "Linux 6.6 and CONFIG_UPROBES"
#define TRAMPOLINES "function tracing (CONFIG_DYNAMIC_FTRACE), and functions in the kernel's BTF"

const struct kind kinds[] = {
	{"perf_event", "on_perf_event", attach_sampling, .needs = "CONFIG_PERF_EVENTS"},
	{"kprobe", "on_probe", attach_kprobe, .needs = KPROBES},
	{"kretprobe", "on_probe", attach_kprobe, .needs = KPROBES, .on_return = true},
	{"kprobe_multi", "on_probe", attach_kprobe, .needs = "CONFIG_FPROBE",
	 .attach_type = BPF_TRACE_KPROBE_MULTI},
	{"kretprobe_multi", "on_probe", attach_kprobe, .needs = "CONFIG_FPROBE",
	 .attach_type = BPF_TRACE_KPROBE_MULTI, .on_return = true},
	{"uprobe", "on_probe", attach_uprobe, .needs = UPROBES},
	{"uretprobe", "on_probe", attach_uprobe, .needs = UPROBES, .on_return = true},
	{"uprobe_multi", "on_probe", attach_uprobe, .needs = UPROBE_MULTI,
	 .attach_type = ATTACH_UPROBE_MULTI},
	{"uretprobe_multi", "on_probe", attach_uprobe, .needs = UPROBE_MULTI,
	 .attach_type = ATTACH_UPROBE_MULTI, .on_return = true},
	{"usdt", "on_usdt", attach_usdt, .needs = UPROBES},
	{"sleepable_uprobe", "on_sleepable", attach_uprobe, .needs = "Linux 6.0 and " UPROBES},
	{"tracepoint", "on_tracepoint", attach_tracepoint,
	 .needs = "a readable tracefs, or CAP_SYS_ADMIN to mount one"},
	{"raw_tp", "on_raw_tp", attach_by_section, .needs = "CONFIG_BPF_EVENTS"},
	{"tp_btf", "on_tp_btf", attach_by_section, .needs = "CONFIG_BPF_EVENTS"},
	{"fentry", "on_fentry", attach_by_section, .needs = TRAMPOLINES},
	{"fexit", "on_fexit", attach_by_section, .needs = TRAMPOLINES},
	{"lsm", "on_lsm", attach_by_section,
	 .needs = "CONFIG_BPF_LSM, and 'bpf' in the kernel's lsm= list"},
};

const size_t kind_count = ARRAY_SIZE(kinds);
