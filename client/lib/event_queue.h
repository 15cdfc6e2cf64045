/*
 * Events between the ring and on_event(). They can't stay in the ring, because the stack that one
 * of them waits for lies behind it. All zeroes but `limit` is an empty queue.
 */
#pragma once

#include "client/lib/util.h"

struct event_queue {
	size_t limit;
	size_t count;
	size_t head;
	size_t capacity;
	struct stackd_event *events;
};

/* Returns the place for one more event, or NULL if there is no room. */
struct stackd_event *event_queue_push(struct event_queue *queue);

/* The oldest event, or NULL. */
const struct stackd_event *event_queue_peek(const struct event_queue *queue);
struct stackd_event event_queue_pop(struct event_queue *queue);

void event_queue_clear(struct event_queue *queue);
