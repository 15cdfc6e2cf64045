/* The config file: JSON, with comments, trailing commas and a byte order mark allowed. */
#pragma once

#include "daemon/config/config.h"

#define CONFIG_DEFAULT_FILE "/etc/stackd/config.json"

/*
 * Both apply the file's settings on top of `config`, which is half changed if they fail. `error`
 * is set for every failure but -ENOMEM.
 */
int config_parse(struct config *config, const char *file_name, const char *text, size_t size,
		 struct config_error *error);
int config_read_file(struct config *config, const char *path, struct config_error *error);
