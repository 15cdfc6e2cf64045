/* A circular array that doubles as it fills: see event_queue.h. */
#include "client/lib/event_queue.h"

#define FIRST_CAPACITY 256

static bool grow(struct event_queue *queue)
{
	size_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
	struct stackd_event *events = reallocarray(queue->events, capacity, sizeof(*events));

	if (!events)
		return false;
	/* The events that had wrapped around now follow the others. */
	memcpy(events + queue->capacity, events, queue->head * sizeof(*events));
	queue->events = events;
	queue->capacity = capacity;
	return true;
}

struct stackd_event *event_queue_push(struct event_queue *queue)
{
	if (queue->count >= queue->limit || (queue->count == queue->capacity && !grow(queue)))
		return NULL;
	return &queue->events[(queue->head + queue->count++) % queue->capacity];
}

const struct stackd_event *event_queue_peek(const struct event_queue *queue)
{
	return queue->count ? &queue->events[queue->head] : NULL;
}

struct stackd_event event_queue_pop(struct event_queue *queue)
{
	struct stackd_event event = queue->events[queue->head];

	queue->head = (queue->head + 1) % queue->capacity;
	queue->count--;
	return event;
}

void event_queue_clear(struct event_queue *queue)
{
	free(queue->events);
	*queue = (struct event_queue){.limit = queue->limit};
}
