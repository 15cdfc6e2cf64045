/* The native methods of Scenes.java. Tests probe java_probe(). */
#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Keeps a call from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static jboolean armed;
static JavaVM *vm;

__attribute__((noinline)) void java_probe(long number)
{
	__asm__ volatile("" : : "r"(number));
}

JNIEXPORT void Java_Scenes_arm(JNIEnv *env, jclass scenes, jboolean on)
{
	armed = on;
}

/* Probes with a bad word at each place in the callers' frames. The VM never sees one. */
static void probe_scribbled(volatile unsigned long *frames)
{
	for (int i = 0; i < 100; i++) {
		unsigned long kept = frames[i];
		unsigned long words[] = {0, -1UL, kept + 8, (unsigned long)&frames[i], frames[1]};

		for (unsigned j = 0; j < sizeof(words) / sizeof(words[0]); j++) {
			frames[i] = words[j];
			java_probe(-1);
		}
		frames[i] = kept;
	}
}

/* New arrays then overwrite the places that objects have left. */
static void collect_garbage(JNIEnv *env)
{
	jclass system = (*env)->FindClass(env, "java/lang/System");

	(*env)->CallStaticVoidMethod(env, system,
				     (*env)->GetStaticMethodID(env, system, "gc", "()V"));
	for (int i = 0; i < 200; i++)
		(*env)->DeleteLocalRef(env, (*env)->NewByteArray(env, 50000));
}

/* The switch is here, so that Java code takes the same paths while it warms up. */
JNIEXPORT void Java_Scenes_probe(JNIEnv *env, jclass scenes)
{
	if (armed) {
		jmethodID report = (*env)->GetStaticMethodID(env, scenes, "report", "()I");
		jint number = (*env)->CallStaticIntMethod(env, scenes, report);

		if (getenv("PROBE_SCRIBBLES"))
			probe_scribbled(__builtin_frame_address(0));
		/* The report has corrected references to objects that moved before. */
		if (getenv("PROBE_COLLECTS"))
			collect_garbage(env);
		/* New code defers the walk. */
		if (getenv("PROBE_MAPS_CODE"))
			mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		java_probe(number);
	}
	KEEP_FRAME();
}

JNIEXPORT void Java_Scenes_relay(JNIEnv *env, jclass scenes, jint depth)
{
	jmethodID descend = (*env)->GetStaticMethodID(env, scenes, "descend", "(I)V");

	(*env)->CallStaticVoidMethod(env, scenes, descend, depth);
	KEEP_FRAME();
}

static void *run_attached(void *scenes)
{
	JNIEnv *env;

	(*vm)->AttachCurrentThread(vm, (void **)&env, NULL);
	Java_Scenes_relay(env, scenes, 0);
	(*vm)->DetachCurrentThread(vm);
	return NULL;
}

/* Calls back from a thread that Java did not start. */
JNIEXPORT void Java_Scenes_attached(JNIEnv *env, jclass scenes)
{
	jobject shared = (*env)->NewGlobalRef(env, scenes);
	pthread_t thread;

	(*env)->GetJavaVM(env, &vm);
	if (armed && pthread_create(&thread, NULL, run_attached, shared) == 0)
		pthread_join(thread, NULL);
	(*env)->DeleteGlobalRef(env, shared);
}
