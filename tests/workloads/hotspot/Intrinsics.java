import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.ChaCha20ParameterSpec;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Intrinsics LIBRARY ROUNDS PART...: warms up code for which the VM has machine code of its own,
 * and then runs it between two marks as Steps does. Each part is a method that is called by `play`.
 */
public class Intrinsics {
    static final byte[] IN = new byte[384], LONG = new byte[768], OUT = new byte[1024];
    static final byte[] TEXT = Base64.getEncoder().encode(IN);
    static final BigInteger LARGE = BigInteger.ONE.shiftLeft(700).subtract(BigInteger.TEN);
    static final BigInteger ODD = LARGE.add(BigInteger.ONE);
    static final Checksum[] SUMS = {new CRC32(), new CRC32C(), new Adler32()};
    static final ByteBuffer DIRECT = ByteBuffer.allocateDirect(IN.length);
    static MessageDigest sha512;
    static MessageDigest[] digests;
    static Cipher[] ciphers, streams;
    static short[] shorts = new short[200];
    static int[] ints = new int[200];
    static long[] longs = new long[200];
    static Object[] objects = new Object[20], strings = new String[20];
    static Object any = ints;
    static double number = 0.7, huge = 1e300, sum;
    static int length = 100;

    static Cipher cipher(String mode, int direction) throws Exception {
        Cipher cipher = Cipher.getInstance("AES/" + mode + "/NoPadding");
        IvParameterSpec start = mode.equals("ECB") ? null : new IvParameterSpec(IN, 0, 16);
        cipher.init(direction, new SecretKeySpec(IN, 0, 16, "AES"), start);
        return cipher;
    }

    static void sha512() {
        sha512.update(IN);
        sha512.update(IN, 0, 64);
        sha512.update(IN, 0, 64);
    }

    static void digests() {
        for (MessageDigest digest : digests)
            digest.update(IN, 0, 160);
    }

    static void ciphers() throws Exception {
        for (Cipher cipher : ciphers)
            cipher.update(IN, 0, 128, OUT);
    }

    static void streams() throws Exception {
        for (Cipher cipher : streams)
            cipher.update(LONG, 0, LONG.length, OUT);
    }

    static void codes() {
        for (Checksum checksum : SUMS)
            checksum.update(IN, 0, IN.length);
        Base64.getEncoder().encode(IN, OUT);
        Base64.getDecoder().decode(TEXT, OUT);
    }

    static void numbers() {
        sum += LARGE.multiply(ODD).signum() + LARGE.multiply(LARGE).signum();
    }

    static void functions() {
        sum += Math.sin(number) + Math.cos(huge) + Math.tan(number) + Math.exp(number);
        sum += Math.log(number) + Math.log10(number) + Math.pow(number, number);
    }

    static void overflows() {
        sum += (int) huge + (long) huge + (int) (float) huge + (long) (float) huge;
    }

    static void arrays() {
        System.arraycopy(OUT, 0, OUT, 1, length);
        System.arraycopy(shorts, 0, shorts, 1, length);
        System.arraycopy(ints, 1, ints, 0, length);
        System.arraycopy(longs, 0, longs, 1, length);
        System.arraycopy(objects, 0, objects, 1, length / 10);
        System.arraycopy(objects, 0, strings, 0, length / 10);
        System.arraycopy(any, 0, any, 1, length);
        sum += Arrays.mismatch(IN, 0, length, IN, 1, length + 1);
    }

    /** Unless C2 has compiled this, native code calls the routine. */
    static void buffers() {
        DIRECT.clear().put(IN);
    }

    static void opaque() {
        sum++;
    }

    static void innocent() {
        opaque();
    }

    static void copies() {
        System.arraycopy(IN, 0, OUT, 0, length);
    }

    /** The compiler records only the second of these calls. */
    static void inlined() {
        copies();
        innocent();
    }

    static void play(String part) throws Exception {
        switch (part) {
            case "sha512": sha512(); break;
            case "digests": digests(); break;
            case "ciphers": ciphers(); break;
            case "streams": streams(); break;
            case "codes": codes(); break;
            case "numbers": numbers(); break;
            case "functions": functions(); break;
            case "overflows": overflows(); break;
            case "arrays": arrays(); break;
            case "buffers": buffers(); break;
            case "inlined": inlined(); break;
            default: throw new IllegalArgumentException(part);
        }
    }

    static void prepare(String part) throws Exception {
        if (part.equals("sha512"))
            sha512 = MessageDigest.getInstance("SHA-512");
        if (part.equals("digests"))
            digests = new MessageDigest[] {MessageDigest.getInstance("MD5"),
                MessageDigest.getInstance("SHA-1"), MessageDigest.getInstance("SHA-256")};
        if (part.equals("ciphers"))
            ciphers = new Cipher[] {cipher("ECB", Cipher.ENCRYPT_MODE),
                cipher("ECB", Cipher.DECRYPT_MODE), cipher("CBC", Cipher.ENCRYPT_MODE),
                cipher("CBC", Cipher.DECRYPT_MODE), cipher("CTR", Cipher.ENCRYPT_MODE)};
        if (part.equals("streams")) {
            streams = new Cipher[] {
                Cipher.getInstance("AES/GCM/NoPadding"), Cipher.getInstance("ChaCha20")};
            streams[0].init(Cipher.ENCRYPT_MODE, new SecretKeySpec(IN, 0, 16, "AES"),
                    new GCMParameterSpec(128, IN, 0, 12));
            streams[1].init(Cipher.ENCRYPT_MODE, new SecretKeySpec(IN, 0, 32, "ChaCha20"),
                    new ChaCha20ParameterSpec(new byte[12], 0));
        }
    }

    public static void main(String[] arguments) throws Exception {
        String[] parts = Arrays.copyOfRange(arguments, 2, arguments.length);

        System.load(arguments[0]);
        for (String part : parts)
            prepare(part);
        for (int i = Integer.parseInt(arguments[1]); i > 0; i--)
            for (String part : parts)
                play(part);
        Steps.mark();
        System.out.println("ready");
        System.out.println(Steps.thread());
        System.in.read();
        Steps.mark();
        for (String part : parts)
            play(part);
        Steps.mark();
        System.in.read();
    }
}
