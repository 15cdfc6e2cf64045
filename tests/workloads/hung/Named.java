/** Threads with names that the kernel can't keep. One renames itself, and then the heap is moved. */
public class Named {
    static void start(String name) {
        Thread thread = new Thread(() -> {
            while (true) {
                java.util.concurrent.locks.LockSupport.park();
            }
        }, "unnamed");
        thread.start();
        thread.setName(name);
    }

    public static void main(String[] arguments) throws Exception {
        start("http-nio-8080-exec-12");
        start("caf\u00e9-latin-1-worker-thread");
        start("\u7ebf\u7a0b \ud835\udcb3 \"wide\" \u001b[2J worker");
        start("long".repeat(100));
        System.gc();
        System.out.println("ready");
        System.in.read();
    }
}
