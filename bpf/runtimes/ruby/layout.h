/*
 * What BPF and the worker share about Ruby. The structures are those of Ruby's vm_core.h.
 *
 * A thread-local variable points to the execution context of the running fiber. That has an array
 * of control frames, each with an environment and, for Ruby code, an iseq and a pc. The environment
 * or an outer one points to the method's entry, which has its class and the ID of its name.
 *
 * Each native call of rb_vm_exec() runs a group of frames, the outermost of which has the flag
 * FINISH. It also links an rb_vm_tag, which is on the C stack, into the context's list of jump
 * targets. That tag's address is that of the group's marker.
 *
 * A frame's detail is its line, or 0.
 */
#pragma once

#include "bpf/runtimes/interpreter/layout.h"
#include "bpf/runtimes/ruby/constants.h"

#define RUBY_ROLE_EXEC 1      /* rb_vm_exec() */
#define RUBY_ROLE_LIBRARY 2   /* the rest of the file */
#define RUBY_ROLE_GENERATED 3 /* YJIT's code, or another library's */

#define RUBY_VERSION_OF(major, minor, teeny) ((major) * 10000 + (minor) * 100 + (teeny))

/* Offsets in Ruby's structures, unless a comment says otherwise. What a version lacks is 0. */
struct ruby_layout {
	__u32 version; /* the first that it is right for */
	__u32 context_stack, context_stack_size, context_frame, context_tag;
	__u32 tag_buffer; /* for setjmp(). The pointer to the previous tag follows it. */
	__u32 frame_size, frame_pc, frame_iseq, frame_env, frame_jit_return;
	__u32 iseq_body;
	__u32 body_type, body_size, body_code, body_path, body_label, body_parent, body_local;
	__u32 body_infos, body_info_count, body_info_index, info_size;
	__u32 body_attributes, attribute_like_c; /* the second is a mask */
	__u32 svar_method, method_owner, method_definition, definition_id;
	__u32 definition_serial, definition_shared; /* the second is a mask */
	__u32 last_operator;			    /* an ID */

	__u32 string_length, string_pointer, string_embedded;
	__u32 string_length_mask, string_length_shift; /* 3.1: of an embedded one, in its flags */
	__u32 array_length, array_pointer, array_embedded, array_length_mask;

	__u32 singleton_flag; /* a mask */
	/* From 3.3 a class has members for these. Before, they are instance variables. */
	__u32 class_path, class_attached, class_permanent, permanent_flag;
	__u32 class_extension, class_variables; /* in 3.1 the second is in the first */
	__u32 table_entries, table_start, table_bound;
	__u32 vm_shapes; /* the table leaves out two mutexes before it, whose size varies */
	__u32 shape_size, shape_name, shape_count, shape_parent;
};

struct ruby_info {
	struct interpreter_tls context;
	/* ELF virtual addresses. */
	__u64 names; /* of the pointer to the array that has the name of each ID */
	__u64 vm;    /* of the pointer to the VM, where the layout needs it */
	__u64 exec_start, exec_size;
	__u64 exec_resume; /* where its setjmp() returns to, or 0 if that is the compiler's own */
	__u64 text_start, text_size;
	__u32 uses_glibc, jump_buffer_size;
	struct ruby_layout layout;
};

_Static_assert(sizeof(struct ruby_info) <= RUNTIME_DATA_SIZE, "the info fits");

/* Words of the capture's part, for where the file's code is, and YJIT's. */
enum {
	RUBY_WORD_TEXT_START = INTERPRETER_WORD_OWN,
	RUBY_WORD_TEXT_SIZE,
	RUBY_WORD_EXEC_RESUME,
	RUBY_WORD_JIT_START,
	RUBY_WORD_JIT_SIZE, /* 0 if YJIT has run none of the frames */
};

_Static_assert(RUBY_WORD_JIT_SIZE < CAPTURE_WORDS, "the words fit");

/* The traits of a piece of code. */
#define RUBY_SINGLETON 1 /* the method is the scope's own, not its instances' */
#define RUBY_LABEL 2	 /* the name is an iseq's label, which ends in the method's */
