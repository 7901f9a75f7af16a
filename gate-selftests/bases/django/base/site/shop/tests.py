from django.test import TestCase

from shop.models import Item


class Doubling(TestCase):
    def test_doubled(self):
        self.assertEqual(Item.objects.create(price=3).doubled(), 6)


class Storing(TestCase):
    def test_none_at_first(self):
        self.assertEqual(Item.objects.count(), 0)
