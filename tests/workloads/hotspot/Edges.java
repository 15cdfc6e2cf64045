import java.lang.management.ManagementFactory;
import javax.management.ObjectName;

/**
 * Calls methods that are little more than a prologue and an epilogue, if they are not inlined. Once
 * they are compiled it prints a line with the VM's account of where they are.
 */
public class Edges {
    static int sum;

    static int edge3(int value) {
        return value + 1;
    }

    static int edge2(int value) {
        return edge3(value) + 1;
    }

    static int edge1(int value) {
        return edge2(value) + 1;
    }

    static void loop(long rounds) {
        for (long i = 0; i < rounds; i++)
            sum = edge1(sum);
    }

    public static void main(String[] arguments) throws Exception {
        ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");

        loop(1_000_000);
        Object list = ManagementFactory.getPlatformMBeanServer()
            .invoke(commands, "compilerCodelist", null, null);
        System.out.println("ready");
        System.out.println(list.toString().replace('\n', '\t'));
        loop(Long.MAX_VALUE);
    }
}
