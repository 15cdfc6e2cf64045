/*
 * Stacks of any depth, of distinct functions with frame pointers. With its return address and saved
 * registers a frame has about 160 bytes: 5 kB for 32.
 */
#pragma once

#define CHAIN_FUNCTIONS 1024

/*
 * Calls `leaf` below `frames` frames, this function's included. `path` chooses the next two, so
 * with three or more each path below CHAIN_FUNCTIONS squared is another stack.
 */
void chain_call(int frames, unsigned path, void (*leaf)(void));
