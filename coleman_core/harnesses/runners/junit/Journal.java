package coleman;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Append-only key-value tables, from which a JVM continues after its predecessor's timeout or crash. */
final class Journal {
    enum Table {
        /** The classes that may hold tests. */
        CANDIDATES,
        /** The diagnostic of each class that did not compile or load. */
        LOAD_ERRORS,
        FINISHED_CLASSES,
        /** The test ID for each key, because a test's name may contain an address that differs between JVMs. */
        TEST_IDS,
        REGISTERED_TESTS,
        VERDICTS,
        /** The class of each node that a Platform engine registered during execution, by unique ID. */
        DYNAMIC_NODES,
        STARTED_NODES,
        /** The unique ID of each class's most recent node. */
        LAST_NODES,
        STATE
    }

    private final Map<Table, Map<String, String>> tables = new EnumMap<>(Table.class);
    // Not a channel, which an interrupt of the test's thread would close.
    private final OutputStream output;

    Journal(Path buildDirectory) throws IOException {
        Path path = buildDirectory.resolve("journal");
        output = new FileOutputStream(path.toFile(), true);
        for (Table table : Table.values()) {
            tables.put(table, new LinkedHashMap<>());
        }
        ByteBuffer buffer = ByteBuffer.wrap(Files.readAllBytes(path));
        while (buffer.hasRemaining()) {
            tables.get(Table.values()[buffer.get()]).put(readText(buffer), readText(buffer));
        }
    }

    synchronized void put(Table table, String key, String value) {
        if (value.equals(tables.get(table).put(key, value))) {
            return;
        }
        ByteBuffer buffer = ByteBuffer.allocate(9 + 2 * (key.length() + value.length())).put((byte) table.ordinal());
        for (String text : new String[] {key, value}) {
            buffer.putInt(text.length());
            text.chars().forEach(unit -> buffer.putChar((char) unit));
        }
        try {
            output.write(buffer.array());
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    synchronized boolean contains(Table table, String key) {
        return tables.get(table).containsKey(key);
    }

    synchronized String get(Table table, String key) {
        return tables.get(table).getOrDefault(key, "");
    }

    synchronized List<String> listKeys(Table table) {
        return new ArrayList<>(tables.get(table).keySet());
    }

    /** Returns the ID that `key` already has, or else `proposedId`, with a prime for each test that has that ID. */
    synchronized String assignTestId(String key, String proposedId) {
        if (!contains(Table.TEST_IDS, key)) {
            String id = proposedId;
            while (contains(Table.TEST_IDS, "=" + id)) {
                id += "'";
            }
            put(Table.TEST_IDS, "=" + id, "");
            put(Table.TEST_IDS, key, id);
        }
        return get(Table.TEST_IDS, key);
    }

    private static String readText(ByteBuffer buffer) {
        CharBuffer text = CharBuffer.allocate(buffer.getInt());
        while (text.hasRemaining()) {
            text.put(buffer.getChar());
        }
        return new String(text.array());
    }
}
