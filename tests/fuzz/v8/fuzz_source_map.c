/* The input is a script, a NUL, and its source map, which may be in Base64. */
#include "daemon/worker/runtimes/v8/originals.h"
#include "daemon/worker/runtimes/v8/text.h"

static void apply_everywhere(const struct source_map *map, int32_t size)
{
	for (int32_t at = -1; at <= size; at++) {
		struct object_symbol symbol = {"e.a", "script.js", 1};

		source_map_apply(map, at, at - at % 2, &symbol);
		if (!strlen(symbol.function) || !strlen(symbol.file))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t length = strnlen((const char *)data, size), rest = length + (length < size);
	CLEANUP(freep) char *json = strndup((const char *)data + rest, size - rest);
	CLEANUP(v8_originals_release) struct v8_originals originals = {0};
	struct v8_original *original;
	struct v8_text text = {0};

	if (json && v8_text_find_lines(&text, (struct bytes){data, length}, 1) == 0)
		v8_originals_add(&originals, 1, &text.narrow);
	original = tagged_find(originals.waiting, 1);
	if (json && original) {
		if (*json != '{')
			base64_decode(json);
		source_map_parse(json, "/a/b/script.js.map",
				 (struct generated_text){{original->text.data, original->text.size},
							 {text.out.data, text.out.size}},
				 &original->map);
		v8_originals_settle(&originals, original);
		apply_everywhere(v8_originals_find(&originals, 1), (int32_t)length);
	}
	buffer_release(&text.out);
	buffer_release(&text.narrow);
	return 0;
}
