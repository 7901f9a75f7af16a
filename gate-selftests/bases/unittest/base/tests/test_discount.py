import unittest

from shop.discount import discounted


class Discount(unittest.TestCase):
    def test_a_tenth(self):
        self.assertEqual(discounted(200, 10), 180)

    def test_half(self):
        self.assertEqual(discounted(200, 50), 100)

    def test_out_of_range(self):
        with self.assertRaises(ValueError):
            discounted(200, 101)
