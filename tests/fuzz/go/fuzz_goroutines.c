/* The input is a process's memory: its table of functions, and then its variables. */
#include "bpf/runtimes/go/layout.h"
#include "daemon/worker/runtimes/go/goroutines.h"
#include "tests/fuzz/listing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct go_info go = {
		.table = {0, 512},
		.data = {512, 256},
		.bss = {512, 64},
		.g_size = 128,
		.g_id = 104,
		.g_status = 112,
		.g_wait_reason = 120,
	};
	struct runtime_info info = {0};
	struct inspected_process process = {.info = &info};
	void *state = go_inspector.open(&process);

	memcpy(info.data, &go, sizeof(go));
	list_in_image(&go_inspector, state, &process, (struct bytes){data, size});
	if (state)
		go_inspector.close(state);
	return 0;
}
