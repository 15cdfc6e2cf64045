/* Has only the recogniser of Go look at the input, which is far quicker than building its table. */
#include "bpf/runtimes/go/layout.h"
#include "tests/fuzz/recognize.h"

extern const struct runtime_reader go_reader;

static void check(const struct runtime_info *info)
{
	struct go_info go;

	memcpy(&go, info->data, sizeof(go));
	if (!info->supported != (info->default_role == RUNTIME_ROLE_UNSUPPORTED) ||
	    go.labels_form > GO_LABELS_UNKNOWN || go.g_saved_link >= GO_SAVED_REST)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_recognize(&go_reader, data, size, check);
}
