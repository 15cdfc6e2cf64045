/* The worker refuses every build, so no code has a role that leads here. */
#pragma once

#define luajit_live_step(scratch, collection, attachment) false
