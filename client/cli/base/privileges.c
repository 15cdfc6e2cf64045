#include "client/cli/base/privileges.h"

#include <linux/capability.h>
#include <sys/syscall.h>

#include "client/cli/base/util.h"

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(capability)].effective & (1U << capability % 32));
}

const char *privileges_problem(void)
{
	if (has_capability(CAP_SYS_ADMIN) ||
	    (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return NULL;
	return "not enough privileges to load BPF programs: run as root (sudo), or with CAP_BPF "
	       "and CAP_PERFMON";
}

const char *btf_problem(void)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
		return NULL;
	return "the kernel's BTF is not at /sys/kernel/btf/vmlinux: mount sysfs, or boot a kernel "
	       "built with CONFIG_DEBUG_INFO_BTF";
}
