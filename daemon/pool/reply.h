/* Checks and decodes what a worker returns. A hostile file may control it, so trust nothing. */
#pragma once

#include "daemon/base/bytes.h"
#include "daemon/base/names.h"
#include "daemon/worker/protocol/jit.h"
#include "daemon/worker/protocol/jit_code.h"
#include "daemon/worker/protocol/messages.h"
#include "daemon/worker/protocol/roster.h"

/* A reply's error as one of a few that callers expect, or 0. */
int reply_error(int64_t error);

/* These return -EBADMSG for anything that is not well-formed. A payload comes from malloc(). */
int reply_description(struct bytes payload, struct worker_description *out);
int reply_split_wanted(struct bytes payload, struct worker_split_wanted *out);
int reply_check_table(struct bytes payload);

/* Copies `size` bytes off the front of `from`. Returns false if it has fewer. */
bool reply_take(struct bytes *from, void *out, size_t size);

/* The caller releases the batch, unless this fails. */
int reply_take_jit_slice(struct bytes *payload, struct jit_slice *out);

/* Takes one address's names off the front of `payload`, and returns a reference to a copy. */
int reply_take_names(struct bytes *payload, const struct object_names **out);

/* Only a frame that `is_interrupted` has registers beyond sp and fp for a rule to use. */
int reply_jit_rule(struct bytes payload, bool is_interrupted, struct jit_code_reply *out);

/* Takes the answer to one question. */
int reply_take_call(struct bytes *payload, struct call_answer *out);

/* `names` gets a reference, or NULL for an item that has none. */
int reply_take_roster_item(struct bytes *payload, struct roster_item *out,
			   const struct object_names **names);
