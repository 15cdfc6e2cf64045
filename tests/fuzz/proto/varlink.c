/*
 * Feeds bytes to Varlink's framing in pieces, some with a descriptor. Every NUL must end exactly
 * one message, and no descriptor may stay open. The first byte gives the size of the pieces.
 */
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "proto/basics.h"
#include "proto/varlink.h"

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void send_piece(int fd, const uint8_t *bytes, size_t size, int attached)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec piece = {(void *)bytes, size};
	struct msghdr header = {NULL, 0, &piece, 1, control, sizeof(control), 0};

	*CMSG_FIRSTHDR(&header) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(control + CMSG_LEN(0), &attached, sizeof(attached));
	if (bytes[0] != '{')
		header.msg_controllen = 0;
	require(sendmsg(fd, &header, 0) == (ssize_t)size);
}

/* Returns whether the stream goes on. */
static bool receive_piece(struct varlink *stream, const uint8_t *bytes, size_t size)
{
	struct varlink_message message = {0};
	size_t ends = 0;
	int result;

	for (size_t i = 0; i < size; i++)
		ends += !bytes[i];
	while ((result = varlink_receive(stream, &message)) == 1 || result == -EBADMSG) {
		require(ends-- > 0);
		require((result == 1) == json_object_is_type(message.json, json_type_object));
		varlink_message_clear(&message);
	}
	require(result == -EMSGSIZE || result == -ETOOMANYREFS || (result == 0 && ends == 0));
	return result == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct varlink_limits limits = {.max_size = 1000, .max_fds = 3};
	struct varlink *stream;
	int ends[2], canary[2];
	char byte;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, canary));
	require(!varlink_new(ends[0], &limits, &stream));
	for (size_t at = 1; at < size; at += data[0] + 1) {
		size_t piece = MIN(size - at, data[0] + 1U);

		send_piece(ends[1], data + at, piece, canary[1]);
		if (!receive_piece(stream, data + at, piece))
			break;
	}
	varlink_free(stream);
	close(ends[0]);
	close(ends[1]);
	close(canary[1]);
	require(read(canary[0], &byte, 1) == 0);
	close(canary[0]);
	return 0;
}
