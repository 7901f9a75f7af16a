package shop;

public class Discount {
    public static int discounted(int price, int percent) {
        return 0;
    }
}
