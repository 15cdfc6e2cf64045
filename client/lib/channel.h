/*
 * The control connection to the daemon. Calls are sent without waiting and answered in order, so
 * several threads can have calls under way, and one that gives up leaves the others in step.
 * Nothing here blocks, and the caller does the locking.
 */
#pragma once

#include "client/lib/util.h"
#include "proto/varlink.h"

struct channel;

struct request {
	const char *method;	 /* with its interface */
	json_object *parameters; /* taken; NULL for none */
	int fd;			 /* sent as descriptor 0; -1 for none */
};

struct call {
	bool done;		      /* answered, or the connection has broken */
	bool released;		      /* nobody waits for it */
	struct varlink_message reply; /* empty if the connection has broken */
	struct call *prev, *next;
};

/* Explains in the last error why it fails. */
int channel_open(const char *path, struct channel **out);
void channel_close(struct channel *channel);

int channel_fd(const struct channel *channel);
bool channel_is_broken(const struct channel *channel);
bool channel_has_unsent(const struct channel *channel);

/* With `out` NULL the call is oneway. On a broken channel a call is done at once. */
int channel_send(struct channel *channel, struct request request, struct call **out);

/* Sends and receives what it can. Returns whether a call got done or the channel broke. */
bool channel_process(struct channel *channel);

/* Gives up a call, done or not. Takes NULL. */
void call_release(struct call *call);
DEFINE_CLEANUP(struct call *, call_release)

/* For a call that is done: 0, or the daemon's errno with its message as the last error. */
int call_result(const struct call *call);

/* A parameter of the reply, or NULL if it is absent or of another type. */
json_object *call_get(const struct call *call, const char *name, json_type type);

/* Takes the descriptor that a parameter of the reply stands for, or returns -1. */
int call_take_fd(struct call *call, const char *name);

/*
 * Sets a member. With `object` NULL it makes one. Returns the object, or NULL if memory is short.
 */
json_object *json_with(json_object *object, const char *name, json_object *value);
