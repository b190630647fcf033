import java.io.StringReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import org.postgresql.PGConnection;

/** Uses the standard fleet through the proxy on the given port, and prints what it finds. */
public class JdbcClient {
  static int rows(ResultSet result) throws SQLException {
    int count = 0;
    while (result.next()) count++;
    return count;
  }

  static String failure(Statement statement, String sql) {
    try {
      statement.execute(sql);
      return "none";
    } catch (SQLException error) {
      return error.getSQLState();
    }
  }

  public static void main(String[] arguments) throws Exception {
    String url = "jdbc:postgresql://127.0.0.1:" + arguments[0] + "/fleet";
    try (Connection connection = DriverManager.getConnection(url, "ballast", "secret")) {
      // After five runs the driver names the statement, and sends and reads binary.
      PreparedStatement read = connection.prepareStatement("SELECT * FROM t WHERE k = ?");
      int found = 0;
      for (long key = 0; key < 300; key++) {
        read.setLong(1, key);
        found += rows(read.executeQuery());
      }
      System.out.println("read=" + found);

      connection.setAutoCommit(false);
      PreparedStatement insert = connection.prepareStatement("INSERT INTO t VALUES (?, ?, 'x')");
      for (int id = 10; id < 30; id++) {
        insert.setInt(1, 250);
        insert.setInt(2, id);
        insert.addBatch();
      }
      System.out.println("batch=" + Arrays.stream(insert.executeBatch()).sum());
      read.setLong(1, 250);
      read.setFetchSize(4);
      System.out.println("fetched=" + rows(read.executeQuery()));
      connection.commit();

      Statement statement = connection.createStatement();
      statement.execute("DELETE FROM t WHERE k = 1");
      System.out.println("refused=" + failure(statement, "DELETE FROM t WHERE k = 250"));
      connection.rollback();

      PreparedStatement count = connection.prepareStatement("SELECT count(*) FROM t WHERE id > ?");
      count.setInt(1, 0);
      long total = 0;
      for (int run = 0; run < 8; run++) {
        ResultSet result = count.executeQuery();
        result.next();
        total += result.getLong(1);
      }
      System.out.println("count=" + total / 8);
      connection.setAutoCommit(true);

      StringReader data = new StringReader("1\t40\ta\n250\t40\tb\n");
      PGConnection postgres = connection.unwrap(PGConnection.class);
      System.out.println("copied=" + postgres.getCopyAPI().copyIn("COPY t FROM STDIN", data));
      statement.setQueryTimeout(1);
      System.out.println("cancelled=" + failure(statement, "SELECT pg_sleep(90)"));
      System.out.println(
          "columns=" + rows(connection.getMetaData().getColumns(null, "public", "t", null)));
    }
  }
}
