/** Hung COUNT: that many threads wait for a monitor, and then the first for its input. */
public class Hung {
    static final Object LOCK = new Object();

    static int report() {
        StackTraceElement[] frames = new Throwable().getStackTrace();
        for (int i = 1; i < frames.length; i++) {
            System.out.print(frames[i].getMethodName() + ":" + frames[i].getLineNumber() + " ");
        }
        System.out.println();
        return 1;
    }

    static void waitForLock(int depth) {
        if (depth > 0) {
            waitForLock(depth - 1);
        }
        synchronized (LOCK) {
            System.exit(1);
        }
    }

    static void inner() throws Exception {
        System.in.read(new byte[report()]);
    }

    static void outer() throws Exception {
        inner();
    }

    static class Waiter extends Thread {
        final int depth;

        Waiter(int number) {
            super("waiter-" + number);
            depth = number % 3;
        }

        @Override
        public void run() {
            waitForLock(depth);
        }
    }

    public static void main(String[] arguments) throws Exception {
        synchronized (LOCK) {
            for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
                Thread thread = new Waiter(i);
                thread.start();
                while (thread.getState() != Thread.State.BLOCKED) {
                    Thread.yield();
                }
            }
            outer();
        }
    }
}
