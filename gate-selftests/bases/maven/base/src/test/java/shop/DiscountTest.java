package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class DiscountTest {
    @Test
    void takesATenth() throws Exception {
        int price = Discount.discounted(200, 10);
        assertEquals(Files.readString(Path.of("src/test/resources/expected.txt")), "" + price);
    }
}
