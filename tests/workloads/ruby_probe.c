/* A C extension for Ruby. Tests probe ruby_probe(). */
#include <ruby.h>
#include <ruby/thread.h>

#include "routines.h"

#define KEPT __attribute__((noinline))

/* Keeps a call from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

KEPT void ruby_probe(long number)
{
	__asm__ volatile("" : : "r"(number));
}

/* Has Probe.report print the frames as Ruby sees them here, and returns its number for them. */
static long report(VALUE self)
{
	VALUE locations = rb_funcall(self, rb_intern("caller_locations"), 1, INT2FIX(0));

	return NUM2LONG(rb_funcall(self, rb_intern("report"), 1, locations));
}

static VALUE hit(VALUE self)
{
	ruby_probe(report(self));
	return Qnil;
}

static void *probe_unlocked(void *number)
{
	ruby_probe(*(long *)number);
	return NULL;
}

static VALUE hit_unlocked(VALUE self)
{
	long number = report(self);

	rb_thread_call_without_gvl(probe_unlocked, &number, NULL, NULL);
	return Qnil;
}

KEPT VALUE ruby_relay(VALUE self)
{
	rb_yield(self);
	KEEP_FRAME();
	return Qnil;
}

static routine_t *routine;

static VALUE generate(VALUE self, VALUE framed)
{
	routine = generate_routine(RTEST(framed));
	return self;
}

KEPT VALUE ruby_call_generated(VALUE self)
{
	routine(ruby_probe, report(self));
	return Qnil;
}

/* Probes while a word is overwritten. Ruby itself never sees the bad one. */
static VALUE scribbled(VALUE self, VALUE address, VALUE word)
{
	volatile unsigned long *place = (unsigned long *)NUM2ULONG(address);
	unsigned long kept = *place;

	*place = NUM2ULONG(word);
	ruby_probe(-1);
	*place = kept;
	return self;
}

static VALUE peek(VALUE self __attribute__((unused)), VALUE address)
{
	return ULONG2NUM(*(unsigned long *)NUM2ULONG(address));
}

static VALUE address_of(VALUE self __attribute__((unused)), VALUE object)
{
	return ULONG2NUM(object);
}

void Init_probe(void)
{
	VALUE module = rb_define_module("Probe");

	rb_ext_ractor_safe(true);
	rb_define_singleton_method(module, "hit", hit, 0);
	rb_define_singleton_method(module, "hit_unlocked", hit_unlocked, 0);
	rb_define_singleton_method(module, "relay", ruby_relay, 0);
	rb_define_singleton_method(module, "generate", generate, 1);
	rb_define_singleton_method(module, "call_generated", ruby_call_generated, 0);
	rb_define_singleton_method(module, "scribbled", scribbled, 2);
	rb_define_singleton_method(module, "peek", peek, 1);
	rb_define_singleton_method(module, "address_of", address_of, 1);
}
