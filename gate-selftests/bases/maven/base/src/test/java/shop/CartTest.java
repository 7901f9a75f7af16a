package shop;

import org.junit.jupiter.api.*;

class CartTest {
    @Test
    void addsUp() {
        Assertions.assertEquals(5, Cart.total(2, 3));
    }
}
