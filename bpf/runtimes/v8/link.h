/* What a link register holds at an interrupted pc. */
#pragma once

enum v8_link {
	V8_LINK_STALE,	   /* nothing of use, or there is no such register */
	V8_LINK_UNCERTAIN, /* the return address, if the code has no frame */
	V8_LINK_LIVE,	   /* the return address, and the frame pointer is the caller's */
};
