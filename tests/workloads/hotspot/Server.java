import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URL;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;

/** The JDK's HTTP server on loopback, and its load. Uses virtual threads where there are any. */
public class Server {
    static void handle(HttpExchange exchange) throws IOException {
        String page = IntStream.range(0, 40)
                .mapToObj(it -> String.format("<li>%s %d</li>", exchange.getRequestURI(), it))
                .sorted()
                .collect(Collectors.joining("\n"));

        exchange.sendResponseHeaders(200, 0);
        try (OutputStream body = new GZIPOutputStream(exchange.getResponseBody())) {
            body.write(page.getBytes());
        }
    }

    static ExecutorService threads() throws Exception {
        if (Runtime.version().feature() < 21)
            return Executors.newFixedThreadPool(4);
        return (ExecutorService)
                Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        InetSocketAddress any = new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0);
        HttpServer server = HttpServer.create(any, 0);
        ExecutorService threads = threads();

        server.createContext("/", Server::handle);
        server.setExecutor(threads);
        server.start();
        URL url = new URL("http://127.0.0.1:" + server.getAddress().getPort() + "/page");
        System.out.println("ready");
        for (int i = 0; i < 2; i++) {
            threads.submit(() -> {
                while (true)
                    url.openConnection(java.net.Proxy.NO_PROXY).getInputStream().readAllBytes();
            });
        }
    }
}
