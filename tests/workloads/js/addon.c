/* An add-on for Node.js. Tests probe js_probe(). Node-API is stable, so it needs no headers. */
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define NOINLINE __attribute__((noinline))
#define PAGE 4096

typedef void *handle;

int napi_call_function(handle env, handle self, handle function, size_t count,
		       const handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t length,
			 handle (*callback)(handle env, handle info), void *data, handle *result);
int napi_get_cb_info(handle env, handle info, size_t *count, handle *arguments, handle *self,
		     void **data);
int napi_get_named_property(handle env, handle object, const char *name, handle *result);
int napi_get_global(handle env, handle *result);
int napi_get_value_int64(handle env, handle value, int64_t *result);
int napi_set_named_property(handle env, handle object, const char *name, handle value);

static __thread int armed;
static void *hidden; /* a page that can't be read during the probe, as if it were swapped out */

NOINLINE void js_probe(int64_t number)
{
	__asm__ volatile("" : : "r"(number));
}

static handle call(handle env, handle function)
{
	handle global, result = NULL;

	napi_get_global(env, &global);
	napi_call_function(env, global, function, 0, NULL, &result);
	return result;
}

/*
 * The JavaScript that calls this runs the same code whether armed or not, and so stays optimised.
 */
NOINLINE handle js_hit(handle env, handle info)
{
	handle global, report;
	int64_t number = 0;

	if (!armed)
		return NULL;
	napi_get_global(env, &global);
	napi_get_named_property(env, global, "report", &report);
	napi_get_value_int64(env, call(env, report), &number);
	if (hidden)
		mprotect(hidden, PAGE, PROT_NONE);
	js_probe(number);
	if (hidden)
		mprotect(hidden, PAGE, PROT_READ | PROT_WRITE);
	hidden = NULL;
	return NULL;
}

NOINLINE handle js_relay(handle env, handle info)
{
	handle function;
	size_t count = 1;

	napi_get_cb_info(env, info, &count, &function, NULL, NULL);
	return call(env, function);
}

static handle toggle(handle env, handle info)
{
	armed = !armed;
	return NULL;
}

static handle stop(handle env, handle info)
{
	raise(SIGSTOP);
	return NULL;
}

/* A handle points to the address of its object. */
static handle hide(handle env, handle info)
{
	handle object;
	size_t count = 1;

	napi_get_cb_info(env, info, &count, &object, NULL, NULL);
	hidden = (void *)(*(uintptr_t *)object / PAGE * PAGE);
	return NULL;
}

static void add(handle env, handle exports, const char *name, handle (*callback)(handle, handle))
{
	handle function;

	napi_create_function(env, NULL, 0, callback, NULL, &function);
	napi_set_named_property(env, exports, name, function);
}

handle napi_register_module_v1(handle env, handle exports)
{
	add(env, exports, "hide", hide);
	add(env, exports, "hit", js_hit);
	add(env, exports, "relay", js_relay);
	add(env, exports, "pause", stop);
	add(env, exports, "toggle", toggle);
	return exports;
}
