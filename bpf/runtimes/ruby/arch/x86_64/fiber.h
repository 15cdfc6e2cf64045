/* A fiber's first function has 0 for a return address, which ends a walk as it is. */
#pragma once

#define ruby_end_at_fiber_entry(walk) false
