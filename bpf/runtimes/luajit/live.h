/* The live step. See layout.h. */
#pragma once

#include "bpf/runtimes/core/collection.h"

#include ARCH_FILE(live.h)
