/* The input is a file that may be CoreCLR, with a version and a data contract. */
#include "bpf/runtimes/dotnet/layout.h"
#include "daemon/worker/runtimes/reader.h"

extern const struct runtime_reader dotnet_reader;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_release) struct buffer copy = {0};
	CLEANUP(elf_file_close) struct elf_file library = {0};
	struct runtime_info info = {0};
	struct dotnet_info dotnet;

	if (buffer_append(&copy, data, size) < 0 || elf_file_open_memory(&copy, &library) < 0 ||
	    !dotnet_reader.recognize(&library, &info))
		return 0;
	memcpy(&dotnet, info.data, sizeof(dotnet));
	if (info.supported ? !dotnet.layout.module_image.offsets[0]
			   : dotnet.globals && info.jit_code_role != RUNTIME_ROLE_UNSUPPORTED)
		abort();
	return 0;
}
