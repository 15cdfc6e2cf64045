/*
 * What is the same in all supported versions. scripts/ruby-layouts checks it against the headers.
 */
#pragma once

/* An object starts with a word of flags. */
#define RUBY_TYPE_MASK 0x1f
#define RUBY_TYPE_CLASS 0x02
#define RUBY_TYPE_MODULE 0x03
#define RUBY_TYPE_STRING 0x05
#define RUBY_TYPE_ARRAY 0x07
#define RUBY_STRING_ON_HEAP 0x2000
#define RUBY_ARRAY_EMBEDDED 0x2000
#define RUBY_ARRAY_LENGTH_SHIFT 15

/* The types of the VM's internal objects, which have four bits more. */
#define RUBY_INTERNAL_MASK 0xf01f
#define RUBY_INTERNAL_SVAR 0x201a
#define RUBY_INTERNAL_METHOD 0x601a
#define RUBY_INTERNAL_ISEQ 0x701a

/* The flags of a frame's environment. */
#define RUBY_FRAME_MASK 0x7fff0001
#define RUBY_FRAME_TOP 0x44440001
#define RUBY_FRAME_CFUNC 0x55550001
#define RUBY_FRAME_IFUNC 0x66660001
#define RUBY_FRAME_DUMMY 0x79990001
#define RUBY_FRAME_FINISH 0x20
#define RUBY_ENV_LOCAL 0x02

/* The types of an iseq. */
#define RUBY_CODE_METHOD 1
#define RUBY_CODE_BLOCK 2
#define RUBY_CODE_RESCUE 4
#define RUBY_CODE_ENSURE 5
#define RUBY_CODE_EVAL 6

#define RUBY_ID_SHIFT 4
