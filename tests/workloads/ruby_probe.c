/* A C extension for Ruby. Tests probe ruby_probe(). */
#include <ruby.h>
#include <ruby/thread.h>
#include <sys/mman.h>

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

/* Copies of these two stand for another library's generated code. */
#define ROUTINE_SIZE 64

static void frameless_routine(void (*callee)(long), long number)
{
	callee(number);
	KEEP_FRAME();
}

static void framed_routine(void (*callee)(long), long number)
{
	callee(number);
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)) : "memory");
}

static __typeof__(framed_routine) *routine;

static VALUE generate(VALUE self, VALUE framed)
{
	char *code = mmap(NULL, ROUTINE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		rb_sys_fail("mmap");
	memcpy(code, RTEST(framed) ? framed_routine : frameless_routine, ROUTINE_SIZE);
	__builtin___clear_cache(code, code + ROUTINE_SIZE);
	routine = (__typeof__(routine))code;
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
