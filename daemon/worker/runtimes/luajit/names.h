/* Names a frame as LuaJIT's debug.traceback() does. */
#pragma once

#include "daemon/worker/runtimes/interpreter/interpreter.h"

int luajit_name_code(struct interpreter_frame *frame, const struct object_names **out);
