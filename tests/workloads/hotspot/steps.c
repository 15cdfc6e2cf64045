/* The native methods of Steps.java. */
#define _GNU_SOURCE
#include <jni.h>
#include <signal.h>
#include <unistd.h>

JNIEXPORT jint Java_Steps_thread(JNIEnv *env, jclass steps)
{
	return gettid();
}

/* Only a debugger notices this signal. */
JNIEXPORT void Java_Steps_mark(JNIEnv *env, jclass steps)
{
	tgkill(getpid(), gettid(), SIGURG);
}

JNIEXPORT void Java_Steps_compiled6(JNIEnv *env, jclass steps)
{
	static jmethodID next;

	if (!next)
		next = (*env)->GetStaticMethodID(env, steps, "interpreted7", "()V");
	(*env)->CallStaticVoidMethod(env, steps, next);
}

JNIEXPORT void Java_Steps_interpreted8(JNIEnv *env, jclass steps)
{
}
