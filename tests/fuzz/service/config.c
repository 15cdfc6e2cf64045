/*
 * Any file is either refused with its place, or gives settings that print and read back the same.
 */
#include <string.h>

#include "daemon/config/file.h"
#include "daemon/config/settings.h"

static json_object *read_settings(const char *text, size_t size)
{
	CLEANUP(config_freep) struct config *config = NULL;
	struct config_error error = {""};

	if (config_new(&config) < 0)
		abort();
	if (config_parse(config, "input", text, size, &error) < 0) {
		if (strncmp(error.text, "input:", strlen("input:")) != 0)
			abort();
		return NULL;
	}
	config_allows_process(config, "/bin/a (deleted)", "/a/b");
	config_allows_runtime(config, "go");
	return config_to_json(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_object *first = read_settings((const char *)data, size), *second;
	const char *printed;

	if (!first)
		return 0;
	printed = json_object_to_json_string(first);
	second = read_settings(printed, strlen(printed));
	if (!json_object_equal(first, second))
		abort();
	json_object_put(first);
	json_object_put(second);
	return 0;
}
