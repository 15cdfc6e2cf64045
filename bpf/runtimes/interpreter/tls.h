/* Gives interpreter_read_tls(), which reads a thread-local variable: see the target's tls.h. */
#pragma once

#include "bpf/abi/arch.h"
#include ARCH_FILE(tls.h)
