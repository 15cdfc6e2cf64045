/* No build is read here, so stacks that have Lua frames end as unsupported. */
#include "daemon/worker/runtimes/luajit/interpreter.h"

int luajit_study_interpreter(struct bytes code UNUSED, uint64_t address UNUSED,
			     struct luajit_info *info UNUSED, struct cfi_overlay *rows UNUSED)
{
	return -ENOEXEC;
}

int luajit_mend_ffi_call(struct bytes code UNUSED, uint64_t address UNUSED,
			 struct cfi_overlay *rows UNUSED)
{
	return -ENOEXEC;
}
