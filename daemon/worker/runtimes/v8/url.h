/* The URLs that name modules, source maps and their sources. */
#pragma once

#include <limits.h>

/*
 * Gives the path that `url` means in a file at the path `base`. Any other URL, such as one of
 * `webpack:`, is given as it is. So is a relative one if `base` is no absolute path.
 */
const char *url_resolve(const char *base, const char *url, char out[PATH_MAX]);

/* A script is named by its path, and a module by its URL. */
const char *url_script_path(const char *name, char out[PATH_MAX]);
