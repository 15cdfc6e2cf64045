/* Writes names as the daemon reads them. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/names.h"

/* Appends a struct worker_names and what follows it. A name that is too long is cut. */
int naming_append(struct buffer *out, const struct object_names *names);
