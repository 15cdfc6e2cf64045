/* Lists the goroutines that are on no thread, with their stacks. */
#pragma once

#include "daemon/worker/runtimes/inspector.h"

extern const struct inspector go_inspector;
