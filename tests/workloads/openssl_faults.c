/* Makes OpenSSL's assembly read an unreadable page, and makes an event in the handler. */
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>

#include "event.h"

#define SIZE 65536

typedef void *digest(const void *data, size_t size, void *out);

static sigjmp_buf escape;

FRAME static void handler(int number)
{
	event(number);
	siglongjmp(escape, 1);
}

int main(void)
{
	static const char *const names[] = {"SHA1", "SHA256", "SHA512", "MD5"};
	void *unreadable = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *library = dlopen("libcrypto.so.3", RTLD_NOW);
	char out[64];

	hold();
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL);
	for (volatile size_t i = 0; library && i < sizeof(names) / sizeof(*names); i++) {
		digest *function = dlsym(library, names[i]);

		if (!sigsetjmp(escape, 1))
			function(unreadable, SIZE, out);
	}
	return !library;
}
