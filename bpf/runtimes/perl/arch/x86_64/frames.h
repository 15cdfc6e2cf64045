/* What the step assumes of the native frames of a run loop and its caller, on x86-64. */
#pragma once

/* The loop's return address, from the upper end of its frame. */
#define PERL_RETURN_OFFSET ARCH_RA_OFFSET

/*
 * How far above a loop's frame its caller has these: the JMPENV in the small frame of docatch(),
 * and any other local. Sort, regex and MULTICALL loops are further than that from a JMPENV.
 */
#define PERL_CATCH_REACH 128
#define PERL_LOCAL_REACH 2048
