import java.io.Serializable;
import java.lang.ref.WeakReference;

/**
 * Steps LIBRARY THROWS: goes down one chain of calls and up again, between two marks for a debugger.
 * Methods that are named `compiled` are meant to be, so the chain has each kind of call between
 * the two tiers. It prints its thread's id, and waits for a line of input before the first mark.
 */
public class Steps {
    interface Link {
        void compiled2(long a, long b, long c, long d, long e, long f, long g, long h, long i);
    }

    static class First implements Link, Serializable {
        @Override
        public void compiled2(
                long a, long b, long c, long d, long e, long f, long g, long h, long i) {
            interpreted3(a, b, c, d, e, f, g, h, i);
        }
    }

    static class Second extends First {
        @Override
        public void compiled2(
                long a, long b, long c, long d, long e, long f, long g, long h, long i) {}
    }

    static class Third extends First {
        @Override
        public void compiled2(
                long a, long b, long c, long d, long e, long f, long g, long h, long i) {}
    }

    static final Link[] LINKS = {new First(), new Second(), new Third()};
    static final RuntimeException ERROR = new RuntimeException();
    static final WeakReference<Object> WEAK = new WeakReference<>(ERROR);
    static long[] from = new long[40], to = new long[40];
    static Object kept = LINKS[0];
    static boolean throwing;
    static long sum;

    static native int thread();

    static native void mark();

    static void compiled1(Link link) {
        try {
            link.compiled2(1, 2, 3, 4, 5, 6, 7, 8, 9);
        } catch (RuntimeException error) {
            sum++;
        }
    }

    static void interpreted3(
            long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        sum += (long) Math.sqrt(a);
        interpreted4();
    }

    static synchronized void interpreted4() {
        compiled5(1, 2, 3, 4, 5, 6, 7, 8, 9);
    }

    static void compiled5(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        System.arraycopy(from, 0, to, 0, from.length);
        if (kept instanceof Serializable && kept instanceof Link)
            kept = new First();
        compiled6();
        if (throwing)
            throw ERROR;
    }

    static native void compiled6();

    static void interpreted7() {
        if (WEAK.get() != null)
            interpreted8();
    }

    static native void interpreted8();

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        throwing = Boolean.parseBoolean(arguments[1]);
        for (int i = 0; i < 3000; i++)
            compiled1(LINKS[i % LINKS.length]);
        System.out.println("ready");
        System.out.println(thread());
        for (int i = 0; i < 2; i++) {
            // The first round resolves the calls.
            if (i > 0)
                System.in.read();
            mark();
            compiled1(LINKS[0]);
            mark();
        }
        System.in.read();
    }
}
