package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@DisplayName("All kinds")
class KindsTest extends Inherited {
    @ParameterizedTest
    @ValueSource(ints = {1, 2})
    void keepsThePrice(int price) {
        assertEquals(price, Discount.discounted(price, 0));
    }

    @Test
    @Disabled("later")
    void isOff() {}

    @Nested
    class Free {
        @Test
        @DisplayName("costs nothing")
        void costsNothing() {
            assertEquals(0, Discount.discounted(5, 100));
        }
    }

    @Nested
    @Disabled
    class Later {
        @Test
        void first() {}

        @Test
        void second() {}
    }

    @TestFactory
    DynamicTest made() {
        return DynamicTest.dynamicTest("made", () -> {});
    }
}

abstract class Inherited {
    @Test
    void isInherited() {}
}

class BesideTest {
    @Test
    void runs() {}
}
