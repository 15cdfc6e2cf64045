import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * Scenes LIBRARY ROUNDS SCENE...: reaches the probe in each scene, cold and then after ROUNDS of
 * warming up. At each probe it prints a line with the scene and its own stack trace. It waits for a
 * line of input before it starts, and for the input's end before it exits.
 */
public class Scenes {
    interface Scene {
        void play() throws Throwable;
    }

    static class Shape {
        int sides() {
            return 0;
        }
    }

    static class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static final MethodHandle HANDLE;
    static final Method METHOD;
    static Shape shape = new Shape();
    static String title;
    static int reports, sum;

    static {
        try {
            MethodType type = MethodType.methodType(void.class);
            HANDLE = MethodHandles.lookup().findStatic(Scenes.class, "inner", type);
            METHOD = Scenes.class.getDeclaredMethod("inner");
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
    }

    static native void arm(boolean on);

    static native void probe();

    static native void relay(int depth);

    static native void attached();

    static int report() throws Exception {
        // The first subclass makes the VM retire the compiled code that is on the stack.
        if (title.equals("warm deoptimised"))
            Class.forName("Scenes$Square");
        StringBuilder line = new StringBuilder(title);
        StackTraceElement[] trace = Thread.currentThread().getStackTrace();
        for (StackTraceElement it : List.of(trace).subList(2, trace.length)) {
            line.append('\t').append(it.getClassName()).append('.').append(it.getMethodName());
            line.append(',').append(it.getFileName()).append(',').append(it.getLineNumber());
        }
        System.out.write(line.append('\n').toString().getBytes("UTF-8"));
        System.out.flush();
        return reports++;
    }

    public static void inner() {
        sum++;
        probe();
    }

    static synchronized void locked() {
        inner();
    }

    /** Has arguments on the stack, for which adapters extend frames. */
    static void wide(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        sum += a + i;
        locked();
    }

    static void calls() {
        for (int i = 0; i < 2; i++)
            wide(i, 2, 3, 4, 5, 6, 7, 8, 9);
    }

    static void lambdas() {
        List.of(1).stream().map(it -> it + 1).forEach(it -> inner());
    }

    static void reflection() throws Throwable {
        METHOD.invoke(null);
        HANDLE.invokeExact();
    }

    static void descend(int depth) {
        if (depth == 0)
            inner();
        else
            relay(depth - 1);
    }

    static void caught() {
        try {
            sum /= sum - sum;
        } catch (ArithmeticException error) {
            inner();
        }
    }

    static void gr\u00f6\u00dfe_\ud835\udc65() {
        inner();
    }

    static void deoptimised() {
        sum += shape.sides();
        inner();
        sum += shape.sides();
    }

    /** After the pause, the outer frames stay on the heap until they are returned to. */
    static void dive(int depth, long a, long b, long c, long d, long e, long f, long g) {
        if (depth > 0)
            dive(depth - 1, a, b, c, d, e, f, g);
        if (depth % 100 == 0) {
            inner();
            LockSupport.parkNanos(100_000);
            inner();
        }
    }

    static void virtual() throws Exception {
        Runnable task = () -> dive(250, 1, 2, 3, 4, 5, 6, 7);
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, task)).join();
    }

    static Scene find(String name) throws Exception {
        switch (name) {
            case "calls": return Scenes::calls;
            case "lambdas": return Scenes::lambdas;
            case "reflection": return Scenes::reflection;
            case "passes": return () -> descend(3);
            case "attached": return Scenes::attached;
            case "caught": return Scenes::caught;
            case "names": return Scenes::gr\u00f6\u00dfe_\ud835\udc65;
            case "deoptimised": return Scenes::deoptimised;
            case "virtual": return Scenes::virtual;
            default: return (Scene) Class.forName(name).getConstructor().newInstance();
        }
    }

    static void play(String name, Scene scene, int rounds) throws Throwable {
        arm(false);
        for (int i = 0; i < rounds; i++)
            scene.play();
        title = (rounds == 0 ? "cold " : "warm ") + name;
        arm(true);
        scene.play();
    }

    public static void main(String[] arguments) throws Throwable {
        List<String> names = List.of(arguments).subList(2, arguments.length);
        int rounds = Integer.parseInt(arguments[1]);

        System.load(arguments[0]);
        System.out.println("ready");
        System.in.read();
        for (String name : names)
            play(name, find(name), 0);
        for (String name : rounds > 0 ? names : List.<String>of())
            play(name, find(name), name.equals("virtual") ? rounds / 50 : rounds);
        System.out.println("done");
        System.in.read();
    }
}
