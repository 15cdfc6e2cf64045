#include "daemon/worker/runtimes/names_reply.h"

#include "daemon/worker/protocol/messages.h"

static uint16_t name_size(const char *name)
{
	return name ? (uint16_t)(strnlen(name, SYMBOLIZER_MAX_NAME - 1) + 1) : 0;
}

static int append_name(struct buffer *out, const char *name, uint16_t size)
{
	int r = size ? buffer_append(out, name, size - 1U) : 0;

	return r < 0 || !size ? r : buffer_append(out, "", 1);
}

int naming_append(struct buffer *out, const struct object_names *names)
{
	const struct worker_names header = {.function_start = names->function_start,
					    .count = names->count,
					    .module_size = name_size(names->module),
					    .kind = names->kind,
					    .is_wrapper = names->is_wrapper,
					    .lacks_cfi = names->lacks_cfi,
					    .guesses_inlines = names->guesses_inlines};
	int r = buffer_append(out, &header, sizeof(header))
			?: append_name(out, names->module, header.module_size);

	for (uint32_t i = 0; r == 0 && i < names->count; i++) {
		const struct object_symbol *found = &names->symbols[i];
		const struct worker_symbol symbol = {found->line, name_size(found->function),
						     name_size(found->file)};

		r = buffer_append(out, &symbol, sizeof(symbol))
			    ?: append_name(out, found->function, symbol.function_size)
			    ?: append_name(out, found->file, symbol.file_size);
	}
	return r;
}
