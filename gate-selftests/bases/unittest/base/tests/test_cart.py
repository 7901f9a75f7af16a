import json
import unittest
from pathlib import Path

from shop.cart import total


class Cart(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(json.loads((Path(__file__).parent / "prices.json").read_text())), 60)

    def test_costs_nothing(self):
        self.assertEqual(total([]), 0)
