#include "daemon/worker/runtimes/hotspot/reading.h"

#include <sys/param.h>

#include "bpf/runtimes/hotspot/scopes.h"

static __u64 hotspot_peek(const void *memory, __u64 address)
{
	return memory_word(memory, address);
}

static void hotspot_hash_tables(const void *memory, struct hotspot_method *method)
{
	for (size_t i = 0; i < HOTSPOT_MAX_PIECES; i++) {
		size_t offset = i * sizeof(method->piece),
		       size = hotspot_open_piece(method, offset);

		if (!size || !memory_read(memory, method->tables + offset, method->piece, size))
			return;
		hotspot_hash_piece(method);
	}
}

static bool read_method(const struct jvm *jvm, uint64_t position, struct hotspot_method *out)
{
	return hotspot_read_method(jvm->memory, &jvm->info.method, hotspot_method_at(position),
				   out);
}

static bool copy(const struct jvm *jvm, uint64_t address, size_t size, struct buffer *out)
{
	if (array_reserve(&out->data, &out->capacity, out->size + size, 1) < 0 ||
	    !memory_read(jvm->memory, address, out->data + out->size, size))
		return false;
	out->size += size;
	return true;
}

bool jvm_copy_method(const struct jvm *jvm, struct hotspot_scope scope, struct buffer *out)
{
	struct hotspot_method method;

	if (!read_method(jvm, scope.position, &method) || method.tag != scope.tag ||
	    !hotspot_measure_method(jvm->memory, &jvm->info.method, &method) ||
	    buffer_append(out, &method.head, sizeof(method.head)) < 0)
		return false;
	for (size_t i = 0; i < HOTSPOT_TEXTS; i++) {
		if (!copy(jvm, method.texts[i] + jvm->info.method.symbol_body,
			  MIN(method.head.lengths[i], HOTSPOT_MAX_TEXT), out))
			return false;
	}
	if (!copy(jvm, method.tables, method.head.lines_size, out))
		return false;
	memory_cache_clear(jvm->cache);
	return read_method(jvm, scope.position, &method) && method.tag == scope.tag;
}

/* Whether the blob is still that compilation, with its classes loaded. */
static bool nmethod_is_alive(const struct jvm *jvm, uint64_t ip, uint32_t flags)
{
	uint64_t nmethod = hotspot_nmethod_of(&jvm->info, ip);

	return jvm_read(jvm, nmethod, VM_METHOD) &&
	       jvm_read(jvm, nmethod, VM_BLOB_HEADER_SIZE) == jvm->info.blob.nmethod_size &&
	       (jvm_read(jvm, nmethod, VM_COMPILE_ID) & HOTSPOT_TAG_MASK) ==
		       hotspot_tag_of(flags) &&
	       jvm_read(jvm, nmethod - jvm->info.blob.block_size, VM_BLOCK_USED);
}

bool jvm_copy_site(const struct jvm *jvm, uint64_t ip, uint32_t flags, struct buffer *out)
{
	struct hotspot_scopes scopes = {0};
	struct hotspot_method method;
	size_t count = 0;

	if (!nmethod_is_alive(jvm, ip, flags))
		return false;
	hotspot_open_scopes(jvm->memory, &jvm->info, ip, flags & FRAME_RETURN, &scopes);
	do {
		if (count++ == HOTSPOT_MAX_SCOPES ||
		    !hotspot_next_scope(jvm->memory, &jvm->info.scope, &scopes) ||
		    !read_method(jvm, scopes.position, &method) ||
		    buffer_append(
			    out,
			    &(struct hotspot_scope){scopes.position, method.tag, scopes.is_guess},
			    sizeof(struct hotspot_scope)) < 0)
			return false;
	} while (scopes.next);
	/* The VM retires an nmethod before it frees any of its methods. */
	memory_cache_clear(jvm->cache);
	return nmethod_is_alive(jvm, ip, flags);
}

/* A name in the library never changes, and may have been tagged while its page was not resident. */
bool jvm_copy_stub_name(const struct jvm *jvm, uint64_t ip, uint32_t flags, struct buffer *out)
{
	char text[HOTSPOT_MAX_STUB_NAME];

	return memory_string(jvm->memory, ip, text, sizeof(text)) &&
	       (hotspot_holds(&jvm->info.library, ip) ||
		hotspot_stub_tag(memory_word(jvm->memory, ip)) == hotspot_tag_of(flags)) &&
	       buffer_append(out, text, strlen(text) + 1) == 0;
}
