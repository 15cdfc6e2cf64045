/* The text of io.stackd.varlink, which the build turns into a list of bytes. */
#include "proto/varlink.h"

const char varlink_interface_description[] = {
#include "io.stackd.varlink.inc"
	0,
};
