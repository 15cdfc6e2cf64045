/* Does with the input all that the worker does with a file that Go built. */
#include "checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(reader_names_close) struct reader_names names = {0};
	CLEANUP(buffer_release) struct buffer table = {0};
	CLEANUP(closep) int fd = file_with(data, size);
	struct runtime_info info;

	if (readers_recognize(fd, &info) < 0)
		return 0;
	require(info.range_count <= RUNTIME_MAX_RANGES);
	require(memchr(info.product, '\0', sizeof(info.product)));
	require(memchr(info.version, '\0', sizeof(info.version)));
	readers_compile_table(fd, size % 2, &table, NULL);
	reader_names_open(&names, fd);
	for (uint32_t i = 0; i < info.range_count; i++) {
		uint64_t address = info.ranges[i].start + info.ranges[i].size / 2;
		struct reader_name name;

		if (reader_names_find(&names, address, true, &name))
			check_name(&name, address);
	}
	return 0;
}
