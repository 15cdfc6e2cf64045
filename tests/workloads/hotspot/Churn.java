import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.function.IntUnaryOperator;

/**
 * Loads, compiles, deoptimises and unloads copies of one class without end. The copies differ only
 * in the number in their names, so the VM puts them at the same few addresses. That number also
 * decides which method calls them, so a name that is out of date shows.
 */
public class Churn extends ClassLoader {
    static final String BLANK = "Q".repeat(7);
    static int sum;

    static void by0(IntUnaryOperator copy, int argument) {
        sum += copy.applyAsInt(argument);
    }

    static void by1(IntUnaryOperator copy, int argument) {
        sum += copy.applyAsInt(argument);
    }

    static void by2(IntUnaryOperator copy, int argument) {
        sum += copy.applyAsInt(argument);
    }

    static void use(IntUnaryOperator copy, int number) {
        for (int i = 0; i < 12_000; i++) {
            if (number % 3 == 0)
                by0(copy, i);
            else if (number % 3 == 1)
                by1(copy, i);
            else
                by2(copy, i);
        }
    }

    IntUnaryOperator copy(String template, int number) throws Exception {
        String text = template.replace(BLANK, Integer.toString(number));
        byte[] bytes = text.getBytes(StandardCharsets.ISO_8859_1);
        Class<?> copy = defineClass(null, bytes, 0, bytes.length);
        return (IntUnaryOperator) copy.getConstructor().newInstance();
    }

    public static class CopyQQQQQQQ implements IntUnaryOperator {
        public static int[] kept;

        int leafQQQQQQQ(int value) {
            for (int i = 0; i < 40; i++)
                value = value * 31 + (value >>> 7);
            return value;
        }

        /** Compiled code takes this call for impossible, and is deoptimised when it comes. */
        int rareQQQQQQQ(int value) {
            return leafQQQQQQQ(-value);
        }

        int middleQQQQQQQ(int value) {
            kept = new int[32];
            return value > 11_000 ? rareQQQQQQQ(value) : leafQQQQQQQ(value);
        }

        @Override
        public int applyAsInt(int value) {
            return middleQQQQQQQ(value) + leafQQQQQQQ(value);
        }
    }

    public static void main(String[] arguments) throws Exception {
        InputStream file = Churn.class.getResourceAsStream("Churn$Copy" + BLANK + ".class");
        String template = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1);

        System.out.println("ready");
        for (int number = 1_000_000; ; number++) {
            use(new Churn().copy(template, number), number);
            if (number % 8 == 0)
                System.gc();
        }
    }
}
