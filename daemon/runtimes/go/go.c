/* Go's frames are machine code, which the worker names, so the daemon keeps nothing for it. */
#include "daemon/runtimes/runtime.h"

const struct runtime go_runtime = {.name = "go", .kind = STACKD_FRAME_GO, .frames_have_ip = true};
