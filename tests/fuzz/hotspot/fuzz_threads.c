/*
 * The input is a VM's memory. Each of its fields is at eight times that field's number, and its
 * first byte chooses the kind of VM.
 */
#include "daemon/worker/runtimes/hotspot/threads.h"
#include "daemon/worker/runtimes/hotspot/vm.h"
#include "tests/fuzz/listing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct inspector inspector = {.list_threads = jvm_list_threads};
	uint8_t kind = size ? *data : 0;
	struct jvm jvm = {.info = {.chunk.collector = kind % 4, .scope.excluded_bytes = 1}};

	for (size_t id = 0; id < VM_FIELDS; id++)
		jvm.tables.fields[id] = (struct vm_field){id * sizeof(uint64_t), sizeof(uint16_t)};
	jvm.tables.fields[VM_PLAIN_FIELDS].size *= kind >> 2 & 1;
	jvm.tables.fields[VM_THREAD_LIST].size *= kind >> 3 & 1;
	jvm.tables.fields[VM_SYMBOL_LENGTH].offset = 0;
	jvm.tables.fields[VM_SYMBOL_BODY].offset = sizeof(uint16_t);
	list_in_image(&inspector, &jvm, NULL, (struct bytes){data, size});
	return 0;
}
