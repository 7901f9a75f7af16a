import os

from price import discounted


def test_discount():
    assert discounted(200, 10) == 180


def test_it_runs_in_its_folder_with_its_variables():
    assert os.path.exists("price.py")
    assert os.environ["CURRENCY"] == "EUR"
