/* Feeds a sequence of ring records to the library's inbox, and reads all that it hands out. */
#include "client/lib/inbox.h"
#include "proto/records.h"

static volatile size_t sink;

static void read_string(const char *string)
{
	sink = string ? strlen(string) : 0;
}

static void read_stack(const struct stackd_stack *stack)
{
	const struct stackd_frame *frame;
	const struct stackd_label *label;

	for (size_t i = 0; (frame = stackd_stack_frame(stack, i)); i++) {
		read_string(frame->function);
		read_string(frame->module);
		read_string(frame->build_id);
		read_string(frame->file);
	}
	for (size_t i = 0; (label = stackd_stack_label(stack, i)); i++) {
		read_string(label->key);
		read_string(label->value);
	}
	if (stackd_stack_refusal(stack)) {
		read_string(stackd_stack_refusal(stack)->program);
		read_string(stackd_stack_refusal(stack)->runtime);
		read_string(stackd_stack_refusal(stack)->version);
	}
	stackd_stack_put(stack);
}

/* Each record gets an allocation of its own, so that a read past its end shows. */
static size_t add_record(struct inbox *inbox, const uint8_t *data, size_t size)
{
	CLEANUP(freep) void *copy = NULL;
	struct record_header header = {0};

	memcpy(&header, data, MIN(size, sizeof(header)));
	size = MIN(size, MAX(header.size, 1));
	copy = malloc(size);
	memcpy(copy, data, size);
	inbox_add_record(inbox, copy, size);
	return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint32_t ids = 16;
	struct inbox inbox = {.events.limit = 4};
	struct delivery delivery;
	uint64_t reported = 0;

	store_init(&inbox.store, true, true);
	for (uint32_t id = 1; id <= ids; id++)
		store_add(&inbox.store, id);
	for (size_t at = 0; at < size;)
		at += add_record(&inbox, data + at, size - at);
	inbox_daemon_gone(&inbox);
	while (inbox_take(&inbox, &delivery)) {
		if (delivery.what == DELIVER_STACK) {
			read_stack(delivery.stack);
			reported++;
		} else if (delivery.what == DELIVER_EVENT) {
			read_string(delivery.event.comm);
		} else if (delivery.loss.kind == STACKD_LOST_STACKS) {
			reported += delivery.loss.count;
		}
	}
	if (reported != ids)
		abort();
	inbox_clear(&inbox);
	return 0;
}
