/* The kinds of BPF program, and how to attach each so that kind_trigger() sets it off. */
#pragma once

#include <bpf/libbpf.h>

/* What keeps a program attached: a link, or for what libbpf can't attach, a descriptor. */
struct attachment {
	struct bpf_link *link;
	int fd;
};

struct kind {
	const char *name;
	const char *program; /* in bpf/doctor.bpf.c */
	int (*attach)(const struct kind *kind, const struct bpf_program *program,
		      struct attachment *attachment);
	const char *needs; /* the usual cause, where the kernel refuses it */
	int attach_type;   /* 0 for the program's own */
	bool on_return;
};

extern const struct kind kinds[];
extern const size_t kind_count;

void kind_trigger(void);
void attachment_close(struct attachment *attachment);
