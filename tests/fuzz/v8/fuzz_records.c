/*
 * The input is records, each after its 16-bit size. After each, frames with its tag are named. The
 * input is also the process's memory, from address 0.
 */
#include "daemon/base/cursor.h"
#include "daemon/worker/runtimes/v8/names.h"

static bool read_input(void *ctx, uint64_t address, void *out, size_t size)
{
	struct cursor input = cursor_from(*(const struct bytes *)ctx, address);
	struct bytes piece = cursor_take(&input, size);

	if (!input.failed)
		memcpy(out, piece.data, size);
	return !input.failed;
}

static void name_frames(const struct v8_store *store, uint64_t tag)
{
	static const uint32_t details[] = {0, 1, 7, 40, 0xffffff};
	struct object_symbol symbols[V8_MAX_SYMBOLS];

	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		size_t count = v8_name_frame(store, tag, details[i], symbols);

		while (count--) {
			const struct object_symbol *symbol = &symbols[count];

			if ((symbol->function && !strlen(symbol->function)) ||
			    (symbol->file && !strlen(symbol->file)))
				abort();
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Near the cap, so that a short input reaches the next round. */
	CLEANUP(v8_store_release)
	struct v8_store store = {.entries.size = V8_STORE_CAP - 1500,
				 .info = {.layout = {.safepoints_length = 4,
						     .maglev_safepoints_header = 16,
						     .plain_translations = size % 4 == 0},
					  .bytecode_sizes = {1, 1, 1, 1, 1, 0x12, 0x23, 0xff},
					  .opcode_count = 8,
					  .operand_counts = {6, 4, 3, 3, 3, 1, 0, 1}}};
	struct bytes all = {data, size};
	struct memory memory = {read_input, &all};
	struct cursor input = cursor_over(all);

	while (input.left) {
		struct bytes record = cursor_take(&input, cursor_unsigned(&input, 2));
		struct cursor header = cursor_over(record);

		v8_store_add(&store, &memory, record);
		name_frames(&store, cursor_unsigned(&header, sizeof(uint64_t)));
	}
	return 0;
}
