import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * `Calls probe` prints its own stack and makes a system call from it, for each byte of input.
 * `Calls work` computes until it is killed.
 */
public class Calls {
    static long sink;

    static void innermost() {
        StringBuilder names = new StringBuilder();
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            names.append(frame.getClassName()).append('.').append(frame.getMethodName()).append(' ');
        }
        sink += new File("/").getTotalSpace();
        System.out.println(names);
    }

    static void middle() {
        innermost();
    }

    static void outermost() {
        middle();
    }

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void work() {
        List<String> rows = new ArrayList<>();
        Map<String, Integer> sizes = new HashMap<>();
        for (int i = 0; i < 2000; i++) {
            rows.add(Integer.toString(i * 7919 % 2003));
        }
        Collections.sort(rows);
        for (String row : rows) {
            sizes.merge(row.replaceAll("1+", "one"), 1, Integer::sum);
        }
        sink += sizes.size() + fibonacci(22);
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0; arguments[0].equals("work"); round++) {
            work();
            if (round == 200) {
                System.out.println("ready");
            }
        }
        while (System.in.read() >= 0) {
            outermost();
        }
    }
}
