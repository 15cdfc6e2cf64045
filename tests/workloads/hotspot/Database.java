import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.Random;

/** Database URL: two clients insert, update, join and delete through JDBC, without end. */
public class Database {
    static final int CUSTOMERS = 200, KEPT = 3000;

    static void serve(String url, int client) throws Exception {
        Connection connection = DriverManager.getConnection(url);
        Statement statement = connection.createStatement();
        PreparedStatement insert = connection.prepareStatement(
                "insert into sale values (?, ?, ?, rawtohex(hash('SHA-512', cast(? as varchar))))");
        Random random = new Random(client);

        connection.setAutoCommit(false);
        for (int id = client;; connection.commit()) {
            for (int i = 0; i < 100; i++, id += 2) {
                insert.setInt(1, id);
                insert.setInt(2, random.nextInt(CUSTOMERS));
                insert.setDouble(3, random.nextDouble() * 1000);
                insert.setString(4, "sale " + id);
                insert.executeUpdate();
            }
            String own = "mod(id, 2) = " + client;
            statement.execute("update sale set price = price * 1.1 where price < 20 and " + own);
            statement.execute("delete from sale where id < " + (id - KEPT) + " and " + own);
            try (ResultSet rows = statement.executeQuery(
                         "select name, sum(price) from sale join customer on buyer = customer.id "
                         + "where note like '%a%' group by name order by 2 desc")) {
                while (rows.next())
                    rows.getBigDecimal(2);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Statement setup = DriverManager.getConnection(arguments[0]).createStatement();

        setup.execute("create table customer (id int primary key, name varchar) as "
                + "select x, 'customer ' || x from system_range(0, " + CUSTOMERS + ")");
        setup.execute("create table sale (id int primary key, buyer int references customer, "
                + "price decimal(12, 2), note varchar)");
        System.out.println("ready");
        for (int client : new int[] {0, 1}) {
            new Thread(() -> {
                try {
                    serve(arguments[0], client);
                } catch (Exception error) {
                    error.printStackTrace();
                    System.exit(1);
                }
            }).start();
        }
    }
}
